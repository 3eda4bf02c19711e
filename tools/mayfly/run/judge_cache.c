#include "mayfly/run/judge_cache.h"

#include <poll.h>
#include <sodium/crypto_generichash.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "mayfly/common/lock.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* They are in memory, where they belong to no tenant's share of the disk. */
#define MAX_CACHED_BYTES (32 * MIB)
#define ENTRY_BYTES (4 * KIB)
#define WAIT_STEP_MS 20

struct cached_judge {
    TAILQ_ENTRY(cached_judge) link;
    struct judge_key key;
    uint64_t bytes; /* 0 while it is being compiled */
    struct file_list files;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, cached_judge) by_last_use = TAILQ_HEAD_INITIALIZER(by_last_use);
static uint64_t cached_bytes;

static void hash_data(crypto_generichash_state *hash, const void *data, uint64_t size)
{
    crypto_generichash_update(hash, (const unsigned char *)&size, sizeof size);
    crypto_generichash_update(hash, data, size);
}

static void hash_text(crypto_generichash_state *hash, const char *text)
{
    hash_data(hash, text ?: "", strlen(text ?: ""));
}

struct judge_key judge_key_of(const struct job *job, const struct plan *plan)
{
    struct judge_key key;
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, NULL, 0, sizeof key.digest);
    hash_text(&hash, job->tenant);
    hash_text(&hash, plan->level->name);
    hash_text(&hash, plan->image.digest);
    hash_data(&hash, job->code.data, job->code.size);
    hash_data(&hash, &job->inputs.count, sizeof job->inputs.count);
    for (size_t i = 0; i < job->inputs.count; i++) {
        const struct listed_file *file = &job->inputs.items[i];
        struct stat status = {0};
        if (file->host_path)
            stat(file->host_path, &status);
        hash_text(&hash, file->path);
        hash_data(&hash, &status.st_mtim, sizeof status.st_mtim);
        hash_data(&hash, file->content.data, file->content.size);
    }
    for (size_t i = 0; i < plan->compile.argv.count; i++)
        hash_text(&hash, plan->compile.argv.items[i]);
    crypto_generichash_final(&hash, key.digest, sizeof key.digest);
    return key;
}

static struct cached_judge *find(const struct judge_key *key)
{
    struct cached_judge *entry = TAILQ_FIRST(&by_last_use);
    while (entry && memcmp(&entry->key, key, sizeof *key) != 0)
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

static void drop(struct cached_judge *entry)
{
    TAILQ_REMOVE(&by_last_use, entry, link);
    cached_bytes -= entry->bytes;
    file_list_free(&entry->files);
    free(entry);
}

static int copy_files(struct file_list *to, const struct file_list *from, bool shares)
{
    for (size_t i = 0; i < from->count; i++) {
        struct listed_file *file = file_list_add(to, from->items[i].path);
        if (!file)
            return -ENOMEM;
        file->mode = from->items[i].mode;
        if (shares)
            file->captured = blob_share(&from->items[i].captured);
        else
            TRY(blob_copy(&from->items[i].captured,
                          blob_sink(&(struct blob_writer){&file->captured, NULL})));
    }
    return 0;
}

static int take_or_claim(const struct judge_key *key, struct file_list *built)
{
    LOCKED(&lock);
    struct cached_judge *entry = find(key);
    if (entry && entry->bytes == 0)
        return -EAGAIN;
    if (entry)
        TAILQ_REMOVE(&by_last_use, entry, link);
    else if (!(entry = calloc(1, sizeof *entry)))
        return -ENOMEM;
    entry->key = *key;
    TAILQ_INSERT_TAIL(&by_last_use, entry, link);
    return entry->bytes == 0 ? 0 : copy_files(built, &entry->files, true) ?: 1;
}

int judge_cache_get(const struct judge_key *key, struct file_list *built, int cancel_fd)
{
    int status;
    while ((status = take_or_claim(key, built)) == -EAGAIN)
        if (poll(&(struct pollfd){.fd = cancel_fd, .events = POLLIN}, 1, WAIT_STEP_MS) > 0)
            return -ECANCELED;
    return status;
}

void judge_cache_put(const struct judge_key *key, const struct file_list *built)
{
    uint64_t bytes = ENTRY_BYTES;
    for (size_t i = 0; built && i < built->count; i++)
        bytes += built->items[i].captured.size + ENTRY_BYTES;
    CLEANUP(file_list_free) struct file_list copy = {0};
    bool keeps = built && bytes <= MAX_CACHED_BYTES && copy_files(&copy, built, false) == 0;
    LOCKED(&lock);
    struct cached_judge *entry = find(key);
    if (!keeps) {
        drop(entry);
        return;
    }
    for (struct cached_judge *old = TAILQ_FIRST(&by_last_use), *next;
         old && cached_bytes + bytes > MAX_CACHED_BYTES; old = next) {
        next = TAILQ_NEXT(old, link);
        if (old->bytes > 0)
            drop(old);
    }
    entry->files = copy;
    copy = (struct file_list){0};
    cached_bytes += entry->bytes = bytes;
}
