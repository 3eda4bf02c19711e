/* template_key_make: a hash of all that a template depends on. */
#include <sodium/crypto_generichash.h>
#include <sodium/utils.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "mayfly/isolation/machine.h"
#include "mayfly/isolation/template_cache.h"
#include "vmm/base/host.h"

static void hash_data(crypto_generichash_state *hash, const void *data, uint64_t size)
{
    crypto_generichash_update(hash, (const unsigned char *)&size, sizeof size);
    crypto_generichash_update(hash, data, size);
}

static void hash_text(crypto_generichash_state *hash, const char *text)
{
    hash_data(hash, text ?: "", strlen(text ?: ""));
}

static void hash_texts(crypto_generichash_state *hash, const struct texts *texts)
{
    hash_data(hash, &texts->count, sizeof texts->count);
    for (size_t i = 0; i < texts->count; i++)
        hash_text(hash, texts->items[i]);
}

/* Reading the files would cost more than the job. One that is missing is reported by the build. */
static void hash_file(crypto_generichash_state *hash, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    int64_t marks[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    hash_data(hash, marks, sizeof marks);
}

int template_key_make(struct template_key *key, const struct sandbox_spec *spec,
                      struct error *error)
{
    struct machine_parts parts;
    struct path erofs;
    TRY(machine_find_parts(&parts, spec->places, error));
    TRY(path_format(&erofs, error, "%s/rootfs.erofs", spec->image->folder));
    struct utsname host = {0};
    uname(&host);
    struct processor_identity processor = processor_identify();
    uint64_t shape[] = {machine_memory_bytes(&spec->limits),
                        spec->limits.cpus,
                        machine_disk_bytes(&spec->limits),
                        spec->has_network,
                        spec_shares_files(spec),
                        spec_has_card(spec)};

    unsigned char digest[TEMPLATE_DIGITS / 2];
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, NULL, 0, sizeof digest);
    hash_file(&hash, parts.monitor.text);
    hash_file(&hash, parts.kernel.text);
    hash_file(&hash, parts.initrd.text);
    hash_file(&hash, erofs.text);
    hash_text(&hash, spec->image->digest);
    hash_text(&hash, spec->image->workdir);
    hash_text(&hash, spec->image->runner);
    hash_texts(&hash, &spec->image->env);
    hash_texts(&hash, &spec->image->preload);
    hash_text(&hash, host.release);
    hash_data(&hash, &processor, sizeof processor);
    hash_data(&hash, shape, sizeof shape);
    hash_text(&hash, spec->user);
    hash_text(&hash, spec->tenant);
    crypto_generichash_final(&hash, digest, sizeof digest);
    sodium_bin2hex(key->text, sizeof key->text, digest, sizeof digest);
    snprintf(key->text + TEMPLATE_DIGITS, sizeof key->text - TEMPLATE_DIGITS, ".%s", spec->tenant);
    return 0;
}
