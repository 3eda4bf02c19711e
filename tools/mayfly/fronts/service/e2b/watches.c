/* envd's watches on folders: as a stream, or held here for a client that polls. */
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/lock.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/service/e2b/connect.h"
#include "mayfly/run/files.h"
#include "vmm/base/io.h"

#define MAX_POLLED_PER_TENANT 64
#define MAX_EVENTS_PER_POLL 1000
#define UNPOLLED_NS (600 * NS_PER_SECOND)

static json_t *describe(const struct file_event *event)
{
    static const char *const types[] = {NULL, "CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"};
    return json_pack("{so ss+}", "name", json_any_string(event->path), "type", "EVENT_TYPE_",
                     types[event->change]);
}

/* The visit goes on with `result`, which need not be the call's. */
static int begin_watch(struct sandbox_call *call, struct visit *visit, struct result *result)
{
    AUTO_FREE char *user = NULL;
    json_auto_t *message = NULL;
    struct path path;
    TRY(connect_read(call->request, &message));
    TRY(connect_read_user(call->request, &user) ?: sandbox_call_act_as(call, user));
    TRY(e2b_path(call, user, e2b_text_at(message, "path") ?: "", &path));
    unsigned depth = json_is_true(json_object_get(message, "recursive")) ? FILE_MAX_DEPTH : 1;
    TRY(sandbox_call_blame(
        call, files_watch(visit, &call->job, path.text, depth, &call->front, &call->result)));
    visit->link.result = result;
    return 0;
}

static int fill(struct feed *feed)
{
    struct sandbox_feed *self = (struct sandbox_feed *)feed;
    struct file_event event;
    int found = files_next_event(&self->watch, &event, monotonic_ns() + self->keep_alive_ns);
    return connect_check(self, found)
               ?: connect_add(feed, found ? json_pack("{so}", "filesystem", describe(&event))
                                          : json_pack("{s{}}", "keepalive"));
}

static int watch_as_stream(struct request *request)
{
    AUTO_SANDBOX_FEED(feed);
    TRY(connect_begin(&feed, request, fill));
    TRY(begin_watch(&feed->call, &feed->watch, &feed->call.result));
    TRY(connect_add(&feed->feed, json_pack("{s{}}", "start")));
    return sandbox_feed_reply(&feed, CONNECT_STREAM_TYPE, 0);
}

/* Its events wait in the stream, and then in the guest, until they are asked for. */
struct polled_watch {
    struct polled_watch *next;
    char id[17];
    char tenant[NAME_CAPACITY];
    struct sandbox_id sandbox;
    int64_t polled_ns;
    struct visit visit;
    struct result result;
};

static void watch_free(struct polled_watch **watch)
{
    if (*watch)
        visit_close(&(*watch)->visit);
    free(TAKE(*watch));
}

#define AUTO_WATCH(name) CLEANUP(watch_free) struct polled_watch *(name) = NULL

/* Returns false, and leaves `*watch`, if its tenant has too many. */
static bool put_back(struct service *service, struct polled_watch **watch)
{
    LOCKED(&service->polled_watch_lock);
    size_t count = 0;
    for (const struct polled_watch *each = service->polled_watches; each; each = each->next)
        count += strcmp(each->tenant, (*watch)->tenant) == 0;
    if (count >= MAX_POLLED_PER_TENANT && (*watch)->polled_ns == 0)
        return false;
    (*watch)->polled_ns = monotonic_ns();
    (*watch)->next = service->polled_watches;
    service->polled_watches = TAKE(*watch);
    return true;
}

/* Whoever uses a watch takes it out of the list meanwhile. */
static int take_out(struct request *request, struct polled_watch **watch)
{
    json_auto_t *message = NULL;
    TRY(connect_read(request, &message));
    const char *id = e2b_text_at(message, "watcherId") ?: e2b_text_at(message, "watcher_id") ?: "";
    LOCKED(&request->service->polled_watch_lock);
    struct polled_watch **place = &request->service->polled_watches;
    while (*place &&
           (strcmp((*place)->id, id) != 0 || strcmp((*place)->sandbox.text, request->sandbox) != 0))
        place = &(*place)->next;
    if (!(*watch = *place))
        return refuse(request, PROBLEM_NOT_FOUND,
                      "there is no watcher '%s': one ends if it is not polled, or the service "
                      "restarts",
                      id);
    *place = (*watch)->next;
    return 0;
}

void e2b_drop_watches(struct service *service, int64_t now_ns)
{
    LOCKED(&service->polled_watch_lock);
    for (struct polled_watch **place = &service->polled_watches, *each; (each = *place);) {
        if (now_ns - each->polled_ns < UNPOLLED_NS &&
            !record_has_ended(service->places, each->sandbox.text, &(uint64_t){0})) {
            place = &each->next;
            continue;
        }
        *place = each->next;
        watch_free(&each);
    }
}

static int create_watcher(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    AUTO_WATCH(watch);
    TRY(sandbox_call_enter(&call));
    if (!(watch = malloc(sizeof *watch)))
        return -ENOMEM;
    *watch = (struct polled_watch){.sandbox = call.record.id, .visit = VISIT_NONE};
    text_random_id(watch->id, sizeof watch->id - 1);
    memcpy(watch->tenant, request->caller.tenant, sizeof watch->tenant);
    TRY(begin_watch(&call, &watch->visit, &watch->result));
    watch->visit.link.cancel_fd = -1; /* that one is this request's */
    json_auto_t *reply = json_pack("{ss}", "watcherId", watch->id);
    if (!put_back(request->service, &watch))
        return refuse_quota(request, "watchers", "the tenant has %d watchers already: stop one",
                            MAX_POLLED_PER_TENANT);
    return reply_json(request, 200, json_incref(reply));
}

static int get_watcher_events(struct request *request)
{
    AUTO_WATCH(watch);
    TRY(take_out(request, &watch));
    json_auto_t *events = json_array();
    struct file_event event;
    int found = 1;
    while (json_array_size(events) < MAX_EVENTS_PER_POLL &&
           (found = files_next_event(&watch->visit, &event, 0)) > 0)
        TRY(json_array_append_new(events, describe(&event)));
    if (found < 0 && json_array_size(events) == 0)
        return refuse(request, PROBLEM_NOT_FOUND, "%s", watch->result.message.text);
    if (found >= 0)
        put_back(request->service, &watch);
    return reply_json(request, 200, json_pack("{sO}", "events", events));
}

static int remove_watcher(struct request *request)
{
    AUTO_WATCH(watch);
    return take_out(request, &watch) ?: reply_json(request, 200, json_object());
}

const struct route e2b_watch_routes[] = {
    {"POST", "/filesystem.Filesystem/WatchDir", watch_as_stream, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/filesystem.Filesystem/CreateWatcher", create_watcher, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", get_watcher_events, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", remove_watcher, ACCESS_E2B_SANDBOX, 0},
    {0},
};
