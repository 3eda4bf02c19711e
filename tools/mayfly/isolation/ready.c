#include "mayfly/isolation/ready.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "mayfly/common/lock.h"
#include "mayfly/isolation/ready_clones.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* A clone keeps its template and image on the disk, even once they have been removed. */
#define MAX_WAIT_NS (NS_PER_SECOND * 15 * 60)

/* Creating a VM can sleep for most of this. A job that gets a younger clone may have had to wait,
 * so it orders several in its place, and the pool deepens until clones have the time they need. */
#define CREATION_NS (100 * NS_PER_MS)
#define ORDERED_WHEN_SHORT 3

/* Were clones displaced at once, jobs of many shapes in turn would each make one in vain. */
#define MIN_STAY_NS NS_PER_SECOND

#define QUEUE_CLONES_PER_SLOT 8
/* A clone holds four descriptors, and a queue's clones at most a quarter of the limit. */
#define QUEUE_DESCRIPTORS_DIVISOR 16
/* A paused clone holds its monitor and at most a whole working set, and a queue's clones at most an
 * eighth of the host's memory. */
#define MAX_PAUSED_CLONE_BYTES (40 * MIB)
#define QUEUE_MEMORY_DIVISOR 8

struct clone_config {
    struct ready_pool *pool;
    const struct places *places;
    struct limits limits;
    char tenant[65];
    bool shares_disk;
    struct path image_folder;
    unsigned page_list;
    int template_fd;
    struct stat template; /* a template is one tenant's, so its file tells them apart too */

    /* Of a job's config. */
    bool found_none, found_young;
    unsigned ordered;

    /* Of one in the pool. */
    TAILQ_ENTRY(clone_config) link;
    struct vm_instance machine;
    int64_t started_ns;
};

TAILQ_HEAD(clone_list, clone_config);

struct ready_pool {
    pthread_t thread;
    unsigned max;
    bool keeps_spares; /* for jobs that have yet to arrive */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct clone_list ordered, ready; /* oldest first */
    unsigned ordered_count;           /* with the one that the thread is starting */
    unsigned ready_count;
    bool is_closing;
};

struct clone_config *clone_config_make(const struct sandbox_spec *spec, int template_fd,
                                       unsigned page_list)
{
    struct clone_config *config = spec->ready && !spec->lasting ? malloc(sizeof *config) : NULL;
    if (!config)
        return NULL;
    *config = (struct clone_config){.pool = spec->ready,
                                    .places = spec->places,
                                    .limits = spec->limits,
                                    .shares_disk = spec->shares_disk,
                                    .page_list = page_list,
                                    .template_fd = fcntl(template_fd, F_DUPFD_CLOEXEC, 3)};
    snprintf(config->tenant, sizeof config->tenant, "%s", spec->tenant ?: "");
    struct error unused;
    if (config->template_fd >= 0 && fstat(template_fd, &config->template) == 0 &&
        config->template.st_nlink > 0 &&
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

static struct clone_config *copy_config(const struct clone_config *config)
{
    AUTO_FREE struct clone_config *copy = malloc(sizeof *copy);
    if (!copy)
        return NULL;
    *copy = *config;
    copy->template_fd = fcntl(config->template_fd, F_DUPFD_CLOEXEC, 3);
    return copy->template_fd < 0 ? NULL : TAKE(copy);
}

/* The oldest ready clone that is of the config's template, or that is not. */
static struct clone_config *find_ready(const struct clone_config *config, bool alike)
{
    struct clone_config *each = TAILQ_FIRST(&config->pool->ready);
    while (each && alike != (each->template.st_dev == config->template.st_dev &&
                             each->template.st_ino == config->template.st_ino))
        each = TAILQ_NEXT(each, link);
    return each;
}

static struct clone_config *remove_alike(const struct clone_config *config)
{
    LOCKED(&config->pool->lock);
    struct clone_config *found = find_ready(config, true);
    return found ? remove_ready(config->pool, found) : NULL;
}

static struct clone_config *remove_evicted(struct ready_pool *pool)
{
    LOCKED(&pool->lock);
    struct stat status;
    for (struct clone_config *each = TAILQ_FIRST(&pool->ready); each; each = TAILQ_NEXT(each, link))
        if (fstat(each->template_fd, &status) == 0 && status.st_nlink == 0)
            return remove_ready(pool, each);
    return NULL;
}

bool ready_take(struct clone_config *config, struct vm_instance *machine)
{
    for (struct clone_config *found; (found = remove_alike(config));) {
        enum monitor_end end;
        struct error cause;
        bool lives = !monitor_ending(&found->machine.monitor, 0, &end, &cause);
        if (lives) {
            config->found_young = monotonic_ns() - found->started_ns < CREATION_NS;
            *machine = found->machine;
            found->machine = (struct vm_instance){0};
        }
        clone_config_free(found);
        if (lives)
            return true;
    }
    config->found_none = true;
    /* The template may be new. Clones of those that made way for it would keep them on the disk. */
    for (struct clone_config *stale; (stale = remove_evicted(config->pool));)
        clone_config_free(stale);
    return false;
}

/* Leaves in `dropped` the clone that made way, if one had to. */
static bool place_order(const struct clone_config *config, uint64_t max_useful, int64_t min_stay_ns,
                        struct clone_config **dropped)
{
    struct ready_pool *pool = config->pool;
    LOCKED(&pool->lock);
    unsigned count = pool->ordered_count + pool->ready_count;
    if (count >= max_useful)
        return false;
    if (count >= pool->max) {
        struct clone_config *other = find_ready(config, false);
        if (!other || monotonic_ns() - other->started_ns < min_stay_ns)
            return false;
        *dropped = remove_ready(pool, other);
    }
    struct clone_config *copy = copy_config(config);
    if (!copy)
        return false;
    TAILQ_INSERT_TAIL(&pool->ordered, copy, link);
    pool->ordered_count++;
    pthread_cond_signal(&pool->changed);
    return true;
}

/* Orders clones until the job has ordered `total`, or the pool takes no more. */
static void order(struct clone_config *config, unsigned total, uint64_t max_useful)
{
    for (bool is_placed = true; is_placed && config->ordered < total;) {
        bool is_first_spare = config->pool->keeps_spares && config->ordered == 0;
        struct clone_config *dropped = NULL;
        is_placed = place_order(config, max_useful, is_first_spare ? 0 : MIN_STAY_NS, &dropped);
        config->ordered += is_placed;
        clone_config_free(dropped);
    }
}

void ready_look_ahead(struct clone_config *config, uint64_t jobs_waiting)
{
    order(config, config->found_none || config->found_young ? ORDERED_WHEN_SHORT : 1, jobs_waiting);
}

void ready_replace(struct clone_config *config)
{
    if (config->pool->keeps_spares)
        order(config, config->found_young ? ORDERED_WHEN_SHORT : 1, UINT64_MAX);
}

/* A failure is left for the next job to meet, which has someone to tell. */
static void start_clone(struct ready_pool *pool, struct clone_config *config)
{
    const struct image image = {.folder = config->image_folder.text};
    const struct sandbox_spec spec = {.places = config->places,
                                      .image = &image,
                                      .limits = config->limits,
                                      .tenant = config->tenant,
                                      .shares_disk = config->shares_disk};
    /* The image's code is in the template, and must not run where no job answers for it. */
    config->machine = (struct vm_instance){.starts_paused = true, .page_list = config->page_list};
    struct error unused;
    if (machine_start(&config->machine, &spec, config->template_fd, &unused) < 0)
        clone_config_free(TAKE(config));
    LOCKED(&pool->lock);
    pool->ordered_count--;
    if (!config)
        return;
    config->started_ns = monotonic_ns();
    TAILQ_INSERT_TAIL(&pool->ready, config, link);
    pool->ready_count++;
}

/* Waits for a clone to start or to drop. Returns NULL once the pool is closing and empty. */
static struct clone_config *next_work(struct ready_pool *pool, bool *is_wanted)
{
    LOCKED(&pool->lock);
    for (;;) {
        struct clone_config *oldest = TAILQ_FIRST(&pool->ready);
        struct clone_config *ordered = TAILQ_FIRST(&pool->ordered);
        int64_t now_ns = monotonic_ns();
        int64_t wake_ns = (oldest ? oldest->started_ns : now_ns) + MAX_WAIT_NS;
        *is_wanted = false;
        if (oldest && (pool->is_closing || now_ns >= wake_ns))
            return remove_ready(pool, oldest);
        if (ordered) {
            TAILQ_REMOVE(&pool->ordered, ordered, link);
            *is_wanted = !pool->is_closing;
            return ordered;
        }
        if (pool->is_closing)
            return NULL;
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

static int open_pool(struct ready_pool **opened, unsigned max, bool keeps_spares,
                     struct error *error)
{
    AUTO_FREE struct ready_pool *pool = malloc(sizeof *pool);
    if (!pool)
        return fail_errno(error, "cannot keep sandboxes ready");
    *pool = (struct ready_pool){.max = max,
                                .keeps_spares = keeps_spares,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .ordered = TAILQ_HEAD_INITIALIZER(pool->ordered),
                                .ready = TAILQ_HEAD_INITIALIZER(pool->ready)};
    if ((errno = pthread_create(&pool->thread, NULL, tend, pool)) != 0)
        return fail_errno(error, "cannot keep sandboxes ready");
    *opened = TAKE(pool);
    return 0;
}

int ready_pool_open(struct ready_pool **pool, unsigned max, struct error *error)
{
    return open_pool(pool, max, true, error);
}

int ready_pool_open_for_queue(struct ready_pool **pool, unsigned slots, struct error *error)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    unsigned max = MIN(slots * QUEUE_CLONES_PER_SLOT, MAX_READY_SANDBOXES);
    uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    max = (unsigned)MIN(max, host_bytes / QUEUE_MEMORY_DIVISOR / MAX_PAUSED_CLONE_BYTES);
    return open_pool(pool, (unsigned)MIN(max, descriptors.rlim_cur / QUEUE_DESCRIPTORS_DIVISOR),
                     false, error);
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
