#include "mayfly/isolation/template_cache.h"

#include <fcntl.h>
#include <sodium/crypto_generichash.h>
#include <sodium/utils.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

#include "mayfly/common/files.h"
#include "mayfly/isolation/machine.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"

/* Clones share their address layout and hash secret, so none is kept for long. */
#define LIFETIME_SECONDS (24 * 3600L)

struct template_file_name {
    char text[48];
};

static struct template_file_name name_of(const struct template_key *key, const char *extension)
{
    struct template_file_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", key->text, extension);
    return name;
}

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
    uint64_t shape[] = {machine_memory_bytes(&spec->limits), spec->limits.cpus,
                        spec->limits.disk_bytes};

    unsigned char digest[(sizeof key->text - 1) / 2];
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
    return 0;
}

static int open_if_fresh(int folder, const struct template_key *key)
{
    AUTO_CLOSE int fd = openat(folder, name_of(key, "snapshot").text, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return labs(time(NULL) - status.st_mtime) < LIFETIME_SECONDS ? take_fd(&fd) : -ESTALE;
}

static unsigned sweep(int folder)
{
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    unsigned removed = 0;
    for (const char *name; (name = folder_next(listing));) {
        struct template_key key;
        if (strcspn(name, ".") != sizeof key.text - 1)
            continue;
        snprintf(key.text, sizeof key.text, "%s", name);
        AUTO_CLOSE int lock = lock_file_try(folder, name_of(&key, "lock").text);
        if (lock < 0)
            continue;
        AUTO_CLOSE int fresh = open_if_fresh(folder, &key);
        if (fresh == -ESTALE)
            removed += unlinkat(folder, name_of(&key, "snapshot").text, 0) == 0;
        removed += unlinkat(folder, name_of(&key, "tmp").text, 0) == 0;
        unlinkat(folder, name_of(&key, "lock").text, 0);
    }
    return removed;
}

static int fail_to_store(const struct sandbox_spec *spec, int code, struct result *result)
{
    return result_fail(result, VERDICT_ERROR, "cannot store a template in %s/%s: %s",
                       spec->places->state.text, TEMPLATE_FOLDER, strerror(code));
}

static int build_and_publish(int folder, const struct template_key *key,
                             const struct sandbox_spec *spec, template_builder *build,
                             struct result *result)
{
    struct template_file_name draft = name_of(key, "tmp"), finished = name_of(key, "snapshot");
    unlinkat(folder, draft.text, 0); /* the monitor of a killed builder may still be writing it */
    AUTO_CLOSE int fd = openat(folder, draft.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_to_store(spec, errno, result);
    int status = build(fd, spec, result);
    if (status == 0 && (fsync(fd) < 0 || renameat(folder, draft.text, folder, finished.text) < 0))
        status = fail_to_store(spec, errno, result);
    if (status < 0) {
        unlinkat(folder, draft.text, 0);
        return status;
    }
    int readable = openat(folder, finished.text, O_RDONLY | O_CLOEXEC);
    return readable < 0 ? fail_to_store(spec, errno, result) : readable;
}

int template_open(const struct template_key *key, const struct sandbox_spec *spec,
                  template_builder *build, struct result *result)
{
    AUTO_CLOSE int folder = places_open_state(spec->places, TEMPLATE_FOLDER, &result->message);
    TRY(result_blame(result, VERDICT_ERROR, folder));
    int fd = open_if_fresh(folder, key);
    if (fd >= 0)
        return fd;

    AUTO_CLOSE int lock = lock_file_wait(folder, name_of(key, "lock").text, spec->cancel_fd);
    if (lock == -ECANCELED)
        return result_fail(result, VERDICT_CANCELLED, "cancelled before the job started");
    if (lock < 0)
        return fail_to_store(spec, -lock, result);
    fd = open_if_fresh(folder, key);
    if (fd < 0) {
        sweep(folder);
        fd = build_and_publish(folder, key, spec, build, result);
    }
    unlinkat(folder, name_of(key, "lock").text, 0);
    return fd;
}

void template_discard(const struct template_key *key, const struct places *places)
{
    struct error unused;
    AUTO_CLOSE int folder = places_open_state(places, TEMPLATE_FOLDER, &unused);
    if (folder >= 0)
        unlinkat(folder, name_of(key, "snapshot").text, 0);
}

unsigned template_collect_garbage(const struct places *places)
{
    struct error unused;
    AUTO_CLOSE int folder = places_open_state(places, TEMPLATE_FOLDER, &unused);
    return folder < 0 ? 0 : sweep(folder);
}
