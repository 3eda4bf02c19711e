#include "mayfly/isolation/ready.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "mayfly/common/lock.h"
#include "mayfly/isolation/ready_clones.h"
#include "vmm/base/io.h"

/* A clone keeps its template and image on the disk, even once they have been removed. */
#define MAX_WAIT_NS (NS_PER_SECOND * 15 * 60)

struct clone_config {
    TAILQ_ENTRY(clone_config) link;
    struct ready_pool *pool;
    const struct places *places;
    struct limits limits;
    struct path image_folder;
    int template_fd;
    struct stat template;       /* a template is one tenant's, so its file tells them apart too */
    struct vm_instance machine; /* first the used clone, then the new one */
    int64_t expires_ns;
};

TAILQ_HEAD(clone_list, clone_config);

struct ready_pool {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct clone_list used, ready; /* oldest first */
    unsigned used_count, ready_count, max;
    bool is_closing;
};

struct clone_config *clone_config_make(const struct sandbox_spec *spec, int template_fd)
{
    struct clone_config *config = spec->ready && !spec->lasting ? malloc(sizeof *config) : NULL;
    if (!config)
        return NULL;
    *config = (struct clone_config){.pool = spec->ready,
                                    .places = spec->places,
                                    .limits = spec->limits,
                                    .template_fd = fcntl(template_fd, F_DUPFD_CLOEXEC, 3)};
    struct error unused;
    if (config->template_fd >= 0 && fstat(template_fd, &config->template) == 0 &&
        path_format(&config->image_folder, &unused, "%s", spec->image->folder) == 0)
        return config;
    clone_config_free(config);
    return NULL;
}

void clone_config_free(struct clone_config *config)
{
    if (!config)
        return;
    machine_destroy(&config->machine, false);
    close_fd(&config->template_fd);
    free(config);
}

static struct clone_config *remove_ready(struct ready_pool *pool, struct clone_config *config)
{
    TAILQ_REMOVE(&pool->ready, config, link);
    pool->ready_count--;
    return config;
}

static struct clone_config *remove_alike(const struct clone_config *config)
{
    struct ready_pool *pool = config->pool;
    LOCKED(&pool->lock);
    for (struct clone_config *each = TAILQ_FIRST(&pool->ready); each; each = TAILQ_NEXT(each, link))
        if (each->template.st_dev == config->template.st_dev &&
            each->template.st_ino == config->template.st_ino)
            return remove_ready(pool, each);
    return NULL;
}

bool ready_take(const struct clone_config *config, struct vm_instance *machine)
{
    for (struct clone_config *found; (found = remove_alike(config));) {
        enum monitor_end end;
        struct error cause;
        bool lives = !monitor_ending(&found->machine.monitor, 0, &end, &cause);
        if (lives) {
            *machine = found->machine;
            found->machine = (struct vm_instance){0};
        }
        clone_config_free(found);
        if (lives)
            return true;
    }
    return false;
}

static bool hand_to_thread(struct clone_config *config)
{
    struct ready_pool *pool = config->pool;
    LOCKED(&pool->lock);
    if (pool->used_count >= pool->max)
        return false;
    TAILQ_INSERT_TAIL(&pool->used, config, link);
    pool->used_count++;
    pthread_cond_signal(&pool->changed);
    return true;
}

void ready_replace(struct clone_config *config, const struct vm_instance *used)
{
    config->machine = *used;
    monitor_kill(&config->machine.monitor);
    /* Where the thread falls behind, callers do their own work, so that nothing piles up. */
    if (!hand_to_thread(config))
        clone_config_free(config);
}

/* A failure is left for the next job to meet, which has someone to tell. */
static void start_clone(struct ready_pool *pool, struct clone_config *config)
{
    machine_destroy(&config->machine, false);
    const struct image image = {.folder = config->image_folder.text};
    const struct sandbox_spec spec = {
        .places = config->places, .image = &image, .limits = config->limits};
    /* The image's code is in the template, and must not run where no job answers for it. */
    config->machine = (struct vm_instance){.starts_paused = true};
    struct error unused;
    if (machine_start(&config->machine, &spec, config->template_fd, &unused) < 0) {
        clone_config_free(config);
        return;
    }
    config->expires_ns = monotonic_ns() + MAX_WAIT_NS;
    LOCKED(&pool->lock);
    TAILQ_INSERT_TAIL(&pool->ready, config, link);
    pool->ready_count++;
}

/* Waits for a clone to start or to drop. Returns NULL once the pool is closing and empty. */
static struct clone_config *next_work(struct ready_pool *pool, bool *is_wanted)
{
    LOCKED(&pool->lock);
    for (;;) {
        struct clone_config *oldest = TAILQ_FIRST(&pool->ready), *used = TAILQ_FIRST(&pool->used);
        *is_wanted = false;
        if (oldest && (pool->is_closing || monotonic_ns() >= oldest->expires_ns ||
                       (used && pool->ready_count >= pool->max)))
            return remove_ready(pool, oldest);
        if (used) {
            TAILQ_REMOVE(&pool->used, used, link);
            pool->used_count--;
            *is_wanted = !pool->is_closing;
            return used;
        }
        if (pool->is_closing)
            return NULL;
        int64_t wake_ns = oldest ? oldest->expires_ns : monotonic_ns() + MAX_WAIT_NS;
        struct timespec wake = {wake_ns / NS_PER_SECOND, wake_ns % NS_PER_SECOND};
        pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &wake);
    }
}

static void *tend(void *pool)
{
    bool is_wanted;
    for (struct clone_config *config; (config = next_work(pool, &is_wanted));) {
        if (is_wanted)
            start_clone(pool, config);
        else
            clone_config_free(config);
    }
    return NULL;
}

int ready_pool_open(struct ready_pool **opened, unsigned max, struct error *error)
{
    AUTO_FREE struct ready_pool *pool = malloc(sizeof *pool);
    if (!pool)
        return fail_errno(error, "cannot keep sandboxes ready");
    *pool = (struct ready_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .used = TAILQ_HEAD_INITIALIZER(pool->used),
                                .ready = TAILQ_HEAD_INITIALIZER(pool->ready),
                                .max = max};
    if ((errno = pthread_create(&pool->thread, NULL, tend, pool)) != 0)
        return fail_errno(error, "cannot keep sandboxes ready");
    *opened = TAKE(pool);
    return 0;
}

void ready_pool_close(struct ready_pool **closed)
{
    AUTO_FREE struct ready_pool *pool = TAKE(*closed);
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->is_closing = true;
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    pthread_join(pool->thread, NULL);
}

unsigned ready_pool_count(struct ready_pool *pool)
{
    if (!pool)
        return 0;
    LOCKED(&pool->lock);
    return pool->ready_count;
}
