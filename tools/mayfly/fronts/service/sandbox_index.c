#include "mayfly/fronts/service/sandbox_index.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/queue.h>

#include "mayfly/common/files.h"
#include "mayfly/common/json.h"
#include "mayfly/common/lock.h"
#include "mayfly/fronts/service/request.h"
#include "mayfly/job/labels.h"
#include "mayfly/run/lasting.h"

/* A keeper holds its record open for writing until it ends, in whatever way, or replaces it. */
#define WATCHED (IN_CREATE | IN_CLOSE_WRITE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_EXCL_UNLINK)

struct indexed_sandbox {
    struct sandbox_summary summary; /* first, for compare_ids */
    TAILQ_ENTRY(indexed_sandbox) link;
    bool is_read;     /* or can never be, and then it has no description */
    bool may_be_gone; /* the news of its keeper's end can come before the lock is free */
    bool may_be_stale;
    uint64_t edition; /* of the record that was read */
    uint64_t memory_bytes;
    uint64_t stored_bytes;
    struct texts labels;
    struct bytes description;
};

struct sandbox_index {
    pthread_mutex_t lock;
    const struct places *places;
    struct ledgers *ledgers;
    int events_fd; /* or -1, and then the folder must be scanned */
    void *by_id;   /* for tsearch */
    TAILQ_HEAD(indexed_list, indexed_sandbox) sandboxes;
};

struct sandbox_index *sandbox_index_create(const struct places *places, struct ledgers *ledgers)
{
    struct sandbox_index *index = malloc(sizeof *index);
    if (!index)
        return NULL;
    *index = (struct sandbox_index){
        .lock = PTHREAD_MUTEX_INITIALIZER, .places = places, .ledgers = ledgers, .events_fd = -1};
    TAILQ_INIT(&index->sandboxes);
    return index;
}

static void free_sandbox(void *sandbox)
{
    bytes_free(&((struct indexed_sandbox *)sandbox)->description);
    texts_free(&((struct indexed_sandbox *)sandbox)->labels);
    free(sandbox);
}

void sandbox_index_destroy(struct sandbox_index *index)
{
    if (!index)
        return;
    tdestroy(index->by_id, free_sandbox);
    close_fd(&index->events_fd);
    free(index);
}

static int compare_ids(const void *one, const void *other)
{
    return strcmp(one, other);
}

static int notice(struct sandbox_index *index, const char *name, bool may_be_gone)
{
    struct sandbox_id id;
    if (!record_parse_name(name, &id))
        return 0;
    struct indexed_sandbox **known = tfind(&id, &index->by_id, compare_ids);
    if (known) {
        (*known)->may_be_gone |= may_be_gone;
        (*known)->may_be_stale = true;
        return 0;
    }
    AUTO_FREE struct indexed_sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox)
        return -ENOMEM;
    *sandbox = (struct indexed_sandbox){.summary.id = id, .may_be_gone = may_be_gone};
    if (!tsearch(sandbox, &index->by_id, compare_ids))
        return -ENOMEM;
    struct indexed_sandbox *added = TAKE(sandbox);
    TAILQ_INSERT_TAIL(&index->sandboxes, added, link);
    return 0;
}

/* Fails if some changes may have been missed. */
static int take_events(struct sandbox_index *index)
{
    _Alignas(struct inotify_event) char events[4096];
    ssize_t size;
    while ((size = read(index->events_fd, events, sizeof events)) > 0) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            if (event->mask & (IN_Q_OVERFLOW | IN_IGNORED | IN_MOVE_SELF))
                return -ESTALE;
            if (event->len > 0)
                TRY(notice(index, event->name, !(event->mask & (IN_CREATE | IN_MOVED_TO))));
            at += sizeof *event + event->len;
        }
    }
    return errno == EAGAIN ? 0 : -errno;
}

/* A user has few watches. With none, each call scans. */
static int watch_and_scan(struct sandbox_index *index, int folder)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", folder);
    close_fd(&index->events_fd);
    AUTO_CLOSE int events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (events >= 0 && inotify_add_watch(events, path, WATCHED) < 0)
        close_fd(&events);
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    if (!listing)
        return -errno;
    for (const char *name; (name = folder_next(listing));)
        TRY(notice(index, name, false));
    index->events_fd = take_fd(&events);
    return 0;
}

static void put_in_order(struct sandbox_index *index, struct indexed_sandbox *sandbox)
{
    TAILQ_REMOVE(&index->sandboxes, sandbox, link);
    struct indexed_sandbox *older = TAILQ_LAST(&index->sandboxes, indexed_list);
    while (older && (!older->is_read || older->summary.created_ns > sandbox->summary.created_ns))
        older = TAILQ_PREV(older, indexed_list, link);
    if (older)
        TAILQ_INSERT_AFTER(&index->sandboxes, older, sandbox, link);
    else
        TAILQ_INSERT_HEAD(&index->sandboxes, sandbox, link);
}

static void count_storage(struct sandbox_index *index, struct indexed_sandbox *sandbox,
                          uint64_t bytes)
{
    struct ledger *ledger =
        bytes == sandbox->stored_bytes ? NULL : ledger_of(index->ledgers, sandbox->summary.tenant);
    if (!ledger)
        return;
    ledger->paused_bytes += (int64_t)(bytes - sandbox->stored_bytes);
    sandbox->stored_bytes = bytes;
}

static int take_record(struct sandbox_index *index, struct indexed_sandbox *sandbox,
                       const struct record *record)
{
    json_auto_t *object = lasting_describe_for_client(record);
    bytes_free(&sandbox->description);
    texts_free(&sandbox->labels);
    TRY(json_append(&sandbox->description, object));
    TRY(texts_add_all(&sandbox->labels, &record->labels));

    struct sandbox_summary *summary = &sandbox->summary;
    snprintf(summary->tenant, sizeof summary->tenant, "%s", record->setup.tenant);
    memcpy(summary->seed, record->seed, sizeof summary->seed);
    summary->is_paused = record->is_paused;
    summary->created_ns = record->created_ns;
    sandbox->memory_bytes = limits_with_defaults(&record->setup.limits, false).memory_bytes;
    count_storage(index, sandbox, record->stored_bytes);
    return 0;
}

static int read_record(struct sandbox_index *index, struct indexed_sandbox *sandbox)
{
    CLEANUP(record_free) struct record record = {0};
    int status =
        record_find(&record, index->places, NULL, sandbox->summary.id.text, &(struct error){0});
    if (status == -ENOMEM || status == -EMFILE || status == -ENFILE)
        return status;
    if (status == -ENOENT) /* it is not whole yet */
        return 0;
    if (status == 0)
        TRY(take_record(index, sandbox, &record));
    if (!sandbox->is_read)
        put_in_order(index, sandbox);
    sandbox->is_read = true;
    return 0;
}

static int examine(struct sandbox_index *index, struct indexed_sandbox *sandbox)
{
    uint64_t edition = 0;
    if (!record_has_ended(index->places, sandbox->summary.id.text, &edition)) {
        if (!sandbox->is_read || edition != sandbox->edition)
            TRY(read_record(index, sandbox));
        /* A sandbox that has paused is known to have no keeper. */
        sandbox->may_be_gone &= !sandbox->summary.is_paused;
        sandbox->edition = edition;
        sandbox->may_be_stale = false;
        return 0;
    }
    count_storage(index, sandbox, 0);
    tdelete(sandbox, &index->by_id, compare_ids);
    TAILQ_REMOVE(&index->sandboxes, sandbox, link);
    free_sandbox(sandbox);
    return 0;
}

static int catch_up(struct sandbox_index *index, struct error *error)
{
    bool must_scan = index->events_fd < 0 || take_events(index) < 0;
    int status = 0;
    if (must_scan) {
        close_fd(&index->events_fd);
        AUTO_CLOSE int folder = places_open_state(index->places, SANDBOX_FOLDER, error);
        TRY(folder);
        status = watch_and_scan(index, folder);
    }
    for (struct indexed_sandbox *each = TAILQ_FIRST(&index->sandboxes), *next; each && status == 0;
         each = next) {
        next = TAILQ_NEXT(each, link);
        if (must_scan || each->may_be_gone || each->may_be_stale || !each->is_read)
            status = examine(index, each);
    }
    if (status == 0)
        return 0;
    close_fd(&index->events_fd);
    return fail(error, -status, "cannot list the sandboxes: %s", strerror(-status));
}

static bool belongs_to(const struct indexed_sandbox *sandbox, const char *tenant)
{
    const char *own = sandbox->summary.tenant;
    return own[0] && (!tenant || strcmp(own, tenant) == 0);
}

int sandbox_index_count(struct sandbox_index *index, const char *tenant,
                        struct sandbox_count *counted, struct error *error)
{
    LOCKED(&index->lock);
    TRY(catch_up(index, error));
    *counted = (struct sandbox_count){0};
    for (const struct indexed_sandbox *each = TAILQ_FIRST(&index->sandboxes); each;
         each = TAILQ_NEXT(each, link)) {
        if (each->summary.is_paused)
            continue;
        counted->tenants_own += belongs_to(each, tenant);
        counted->count += belongs_to(each, NULL);
        counted->memory_bytes += each->memory_bytes;
    }
    return 0;
}

int sandbox_index_list(struct sandbox_index *index, const char *tenant, const struct texts *labels,
                       struct bytes *to, struct error *error)
{
    LOCKED(&index->lock);
    TRY(catch_up(index, error));
    TRY(bytes_append_text(to, "["));
    const char *separator = "";
    for (const struct indexed_sandbox *each = TAILQ_FIRST(&index->sandboxes); each;
         each = TAILQ_NEXT(each, link)) {
        if (!belongs_to(each, tenant) || !labels_match(&each->labels, labels))
            continue;
        TRY(bytes_append_text(to, separator));
        TRY(bytes_append(to, each->description.data, each->description.size));
        separator = ", ";
    }
    return bytes_append_text(to, "]");
}

int sandbox_index_summarize(struct sandbox_index *index, const char *tenant,
                            const struct texts *labels, struct bytes *to, struct error *error)
{
    LOCKED(&index->lock);
    TRY(catch_up(index, error));
    for (const struct indexed_sandbox *each = TAILQ_FIRST(&index->sandboxes); each;
         each = TAILQ_NEXT(each, link))
        if (belongs_to(each, tenant) && labels_match(&each->labels, labels))
            TRY(bytes_append(to, &each->summary, sizeof each->summary));
    return 0;
}
