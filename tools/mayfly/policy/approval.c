#include "mayfly/policy/approval.h"

#include <string.h>

#include "mayfly/audit/log.h"
#include "mayfly/common/files.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/policy/approval_store.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* How long a request with no owner outlasts its expiry, for a service that is down. */
#define KEPT_NS (7 * 24 * 3600 * NS_PER_SECOND)

#define ID_CAPACITY 65

static const char *text_of(const json_t *request, const char *key)
{
    return json_string_value(json_object_get(request, key));
}

static int64_t time_of(const json_t *request, const char *key)
{
    return json_integer_value(json_object_get(request, key));
}

static json_t *text_or_null(const char *text)
{
    return text ? json_any_string(text) : NULL;
}

static json_t *read_request(const struct approval_store *store, const char *id)
{
    json_auto_t *request = approval_store_read(store, id, REQUEST_SUFFIX);
    int version;
    const char *text;
    bool is_whole = json_unpack(request, "{s:i, s:s, s:s, s:s, s:s}", "version", &version, "id",
                                &text, "tenant", &text, "submitter", &text, "digest", &text) == 0;
    return is_whole && version == APPROVAL_FORMAT_VERSION ? json_incref(request) : NULL;
}

static enum approval_state state_of(const json_t *request)
{
    const json_t *approved = json_object_get(request, "approved");
    if (!request)
        return APPROVAL_NONE;
    if (approved)
        return json_is_true(approved) ? APPROVAL_APPROVED : APPROVAL_DENIED;
    return realtime_ns() < time_of(request, "expires_ns") ? APPROVAL_PENDING : APPROVAL_EXPIRED;
}

static bool is_abandoned(const struct approval_store *store, const json_t *request)
{
    const char *owner = text_of(request, "owner");
    return owner ? !approval_owner_is_alive(store, owner)
                 : realtime_ns() - KEPT_NS > time_of(request, "expires_ns");
}

static bool is_visible(const struct approval_store *store, const json_t *request,
                       const char *tenant)
{
    return request && (!tenant || strcmp(text_of(request, "tenant"), tenant) == 0) &&
           !is_abandoned(store, request);
}

static int record(const struct approval_store *store, const json_t *request, const char *decision,
                  struct error *error)
{
    const struct audit_subject subject = {
        .places = store->places,
        .tenant = text_of(request, "tenant"),
        .job_id = text_of(request, "id"),
        .label = text_of(request, "label"),
    };
    json_t *details =
        json_pack("{s:s, s:s, s:s, s:s*, s:s*}", "decision", decision, "content_hash",
                  text_of(request, "digest"), "submitter", text_of(request, "submitter"), "by",
                  text_of(request, "decided_by"), "reason", text_of(request, "reason"));
    return audit_write(&subject, "decision", details, error);
}

static int publish(struct approval_store *store, const struct approval_request *asked,
                   struct error *error)
{
    const struct audit_subject *subject = asked->subject;
    const char *id = subject->job_id;
    TRY(approval_store_lock(store, error));
    if (asked->owner)
        TRY(approval_owner_open(asked->owner, store, error));
    int64_t now = realtime_ns(), expiry = now + MIN(asked->timeout_ns, INT64_MAX - now);
    json_auto_t *request =
        json_pack("{s:i, s:s, s:s, s:o, s:o*, s:s*, s:O, s:s, s:I, s:I}", "version",
                  APPROVAL_FORMAT_VERSION, "id", id, "tenant", subject->tenant, "submitter",
                  audit_name_of(subject->actor), "label", text_or_null(subject->label), "owner",
                  asked->owner ? asked->owner->id : NULL, "rules", asked->rules, "digest",
                  asked->digest.text, "held_ns", (json_int_t)now, "expires_ns", (json_int_t)expiry);
    if (!request)
        return fail(error, ENOMEM, "cannot hold the job: %s", strerror(ENOMEM));
    TRY(record(store, request, "held", error));
    return approval_store_write(store, id, REQUEST_SUFFIX, request, !asked->owner, error);
}

int approval_ask(const struct places *places, const struct approval_request *asked,
                 struct error *error)
{
    const char *id = asked->subject->job_id;
    AUTO_STORE(store);
    TRY(approval_store_open(&store, places, STORE_DRAFT, error));
    AUTO_CLOSE int draft = approval_store_draft_job(&store, id, asked->job, !asked->owner, error);
    TRY(draft);
    int status = publish(&store, asked, error);
    if (status < 0)
        approval_store_remove(&store, id, &(struct error){0});
    return status;
}

enum approval_state approval_poll(const struct places *places, const char *id)
{
    AUTO_STORE(store);
    struct error unused;
    if (approval_store_open(&store, places, STORE_READ, &unused) < 0)
        return APPROVAL_NONE;
    json_auto_t *request = read_request(&store, id);
    return state_of(request);
}

static void explain_refusal(const json_t *request, enum approval_state state, struct error *error)
{
    const char *reason = text_of(request, "reason");
    int64_t waited_ns = time_of(request, "expires_ns") - time_of(request, "held_ns");
    if (state == APPROVAL_DENIED)
        fail(error, EPERM, "the job was held, and %s denied it%s%s",
             text_of(request, "decided_by") ?: "an approver", reason ? ": " : "", reason ?: "");
    else if (state == APPROVAL_EXPIRED)
        fail(error, EPERM, "the job was held, and expired: nobody approved it within %s",
             format_duration(waited_ns).text);
    else
        fail(error, EPERM, "the job was held, and its request is gone: submit it again");
}

int approval_redeem(const struct places *places, const char *id, const struct digest *digest,
                    struct error *error)
{
    AUTO_STORE(store);
    TRY(approval_store_open(&store, places, STORE_CREATE, error));
    json_auto_t *request = read_request(&store, id);
    enum approval_state state = state_of(request);
    if (state == APPROVAL_PENDING)
        return state;
    bool changed =
        state == APPROVAL_APPROVED && strcmp(text_of(request, "digest"), digest->text) != 0;
    if (changed || state == APPROVAL_EXPIRED)
        TRY(record(&store, request, changed ? "changed" : "expired", error));
    TRY(approval_store_remove(&store, id, error));
    /* Or a power cut could bring the approval back for a second run. */
    if (request && !text_of(request, "owner") && fsync(store.folder_fd) < 0)
        return fail_errno(error, "cannot use up the approval");
    if (changed) {
        fail(error, EPERM,
             "the job's files, image or limits are no longer those that were approved: "
             "submit it again");
        return APPROVAL_DENIED;
    }
    if (state != APPROVAL_APPROVED)
        explain_refusal(request, state, error);
    return state;
}

/* The request goes even if that cannot be recorded, since nothing runs either way. */
static int withdraw(const struct approval_store *store, const char *id, const json_t *request,
                    struct error *error)
{
    int recorded = request ? record(store, request, "withdrawn", error) : 0;
    return approval_store_remove(store, id, error) ?: recorded;
}

int approval_withdraw(const struct places *places, const char *id, struct error *error)
{
    AUTO_STORE(store);
    int status = approval_store_open(&store, places, STORE_CHANGE, error);
    if (status < 0)
        return status == -ENOENT ? 0 : status;
    json_auto_t *request = read_request(&store, id);
    return withdraw(&store, id, request, error);
}

int approval_decide(const struct places *places, const char *id,
                    const struct approval_decision *decision, struct error *error)
{
    AUTO_STORE(store);
    int status = approval_store_open(&store, places, STORE_CHANGE, error);
    TRY(status == -ENOENT ? 0 : status);
    json_auto_t *request = status == 0 ? read_request(&store, id) : NULL;
    if (!is_visible(&store, request, decision->tenant))
        return fail(error, ENOENT, "no job '%s' is held: see `mayfly approvals`", escaped(id).text);
    enum approval_state state = state_of(request);
    if (state != APPROVAL_PENDING)
        return fail(error, EALREADY, "the job %s has already %s", id,
                    state == APPROVAL_EXPIRED  ? "expired"
                    : state == APPROVAL_DENIED ? "been denied"
                                               : "been approved");
    if (decision->approve && decision->approver &&
        strcmp(decision->approver, text_of(request, "submitter")) == 0)
        return fail(error, EPERM, "the job %s is your own: someone else must approve it", id);
    json_t *verdict =
        json_pack("{s:b, s:o, s:o*}", "approved", decision->approve, "decided_by",
                  audit_name_of(decision->approver), "reason", text_or_null(decision->reason));
    if (json_object_update_new(request, verdict) < 0)
        return fail(error, ENOMEM, "cannot decide: %s", strerror(ENOMEM));
    TRY(record(&store, request, decision->approve ? "approved" : "denied", error));
    return approval_store_write(&store, id, REQUEST_SUFFIX, request, !text_of(request, "owner"),
                                error);
}

static int compare_age(const void *left, const void *right)
{
    int64_t first = time_of(*(json_t *const *)left, "held_ns");
    int64_t second = time_of(*(json_t *const *)right, "held_ns");
    return (first > second) - (first < second);
}

static int add_to_list(json_t *list, const struct approval_store *store, json_t *request,
                       bool is_brief)
{
    const char *id = text_of(request, "id");
    json_t *job = is_brief ? NULL : approval_store_read(store, id, JOB_SUFFIX);
    if (!job && !is_brief) /* it has been withdrawn meanwhile */
        return 0;
    json_auto_t *meta = json_incref(json_object_get(job, "meta"));
    json_object_del(job, "meta");
    return json_array_append_new(
        list, json_pack("{s:s, s:s, s:s, s:s*, s:s, s:s, s:O, s:s, s:O*, s:o*}", "id", id, "tenant",
                        text_of(request, "tenant"), "submitter", text_of(request, "submitter"),
                        "label", text_of(request, "label"), "held_at",
                        log_time_of(time_of(request, "held_ns")).text, "expires_at",
                        log_time_of(time_of(request, "expires_ns")).text, "rules",
                        json_object_get(request, "rules"), "content_hash",
                        text_of(request, "digest"), "meta", meta, "job", job));
}

static int fill_page(json_t *list, const struct approval_store *store, json_t **sorted,
                     size_t count, struct approval_page *page)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t held_ns = time_of(sorted[i], "held_ns");
        /* Those of one instant stay together, or the next page would skip some. */
        if (((int64_t)i >= page->limit || bytes >= page->max_bytes) && held_ns != page->after_ns)
            return 0;
        TRY(add_to_list(list, store, sorted[i], page->is_brief));
        bytes += json_dumpb(json_array_get(list, json_array_size(list) - 1), NULL, 0, 0);
        page->after_ns = held_ns;
    }
    page->after_ns = 0;
    return 0;
}

static int list_pending(json_t *list, const struct approval_store *store, const char *tenant,
                        const char *wanted, struct approval_page *page)
{
    json_auto_t *pending = json_array();
    CLEANUP(folder_close) DIR *listing = folder_list(store->folder_fd);
    char id[ID_CAPACITY];
    for (const char *name; (name = folder_next(listing));) {
        if (!approval_store_id_of(name, REQUEST_SUFFIX, id, sizeof id) ||
            (wanted && strcmp(id, wanted) != 0))
            continue;
        json_auto_t *request = read_request(store, id);
        if (state_of(request) == APPROVAL_PENDING && is_visible(store, request, tenant) &&
            time_of(request, "held_ns") > page->after_ns)
            TRY(json_array_append(pending, request));
    }
    size_t count = json_array_size(pending);
    AUTO_FREE json_t **sorted = calloc(count + 1, sizeof(json_t *));
    if (!sorted || !listing)
        return -errno;
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(pending, i);
    qsort(sorted, count, sizeof(json_t *), compare_age);
    return fill_page(list, store, sorted, count, page);
}

int approval_list(const struct places *places, const char *tenant, const char *id, json_t **list,
                  struct error *error)
{
    struct approval_page whole = {.limit = INT64_MAX, .max_bytes = UINT64_MAX};
    return approval_list_page(places, tenant, id, &whole, list, error);
}

int approval_list_page(const struct places *places, const char *tenant, const char *id,
                       struct approval_page *page, json_t **list, struct error *error)
{
    AUTO_STORE(store);
    int status = approval_store_open(&store, places, STORE_READ, error);
    TRY(status == -ENOENT ? 0 : status);
    if (status == -ENOENT)
        page->after_ns = 0;
    json_auto_t *found = json_array();
    if (!found || (status == 0 && list_pending(found, &store, tenant, id, page) < 0))
        return fail_errno(error, "cannot list the held jobs");
    *list = json_incref(found);
    return 0;
}

unsigned approval_collect_garbage(const struct places *places)
{
    AUTO_STORE(store);
    struct error unused;
    if (approval_store_open(&store, places, STORE_CHANGE, &unused) < 0)
        return 0;
    CLEANUP(folder_close) DIR *listing = folder_list(store.folder_fd);
    unsigned removed = 0;
    char id[ID_CAPACITY];
    for (const char *name; (name = folder_next(listing));) {
        if (approval_store_id_of(name, OWNER_SUFFIX, id, sizeof id) &&
            !approval_owner_is_alive(&store, id))
            unlinkat(store.folder_fd, name, 0);
        if (!approval_store_id_of(name, JOB_SUFFIX, id, sizeof id))
            continue;
        json_auto_t *request = approval_store_read(&store, id, REQUEST_SUFFIX);
        if (request ? is_abandoned(&store, request) : !approval_store_is_drafting(&store, id))
            removed += withdraw(&store, id, request, &unused) == 0;
    }
    return removed;
}
