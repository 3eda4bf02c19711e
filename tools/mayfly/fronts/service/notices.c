#include "mayfly/fronts/service/notices.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "mayfly/common/json.h"
#include "mayfly/common/lock.h"
#include "mayfly/common/program.h"
#include "mayfly/fronts/service/log.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define MAX_WAITING_PER_TENANT 20
#define FIRST_RETRY_MS 1000
#define LAST_RETRY_MS 60000

struct notice {
    STAILQ_ENTRY(notice) link;
    char id[AUDIT_ID_DIGITS + 1];
    char tenant[NAME_CAPACITY];
    struct bytes text;
};

struct notices {
    struct hold_listener listener; /* first, so that it stands for the whole */
    struct places places;
    struct path curl;
    char *webhook, *url;
    _Atomic uint64_t held, failed_posts;
    int wake_fd;
    pthread_mutex_t lock; /* for what follows */
    STAILQ_HEAD(, notice) waiting;
};

static void notice_free(struct notice *notice)
{
    bytes_free(&notice->text);
    free(notice);
}

/* Chat services read these three as markup, with which a name could mention a whole channel. */
static int append_plain(struct bytes *to, const char *text)
{
    for (; *text; text++)
        TRY(bytes_append_text(to, *text == '&'   ? "&amp;"
                                  : *text == '<' ? "&lt;"
                                  : *text == '>' ? "&gt;"
                                                 : (char[]){*text, '\0'}));
    return 0;
}

/* Nothing in it was written by the job's sender. */
static int compose(struct bytes *text, const struct audit_subject *subject, const struct rule *rule)
{
    CLEANUP(bytes_free) struct bytes raw = {0};
    TRY(bytes_append_format(
        &raw, "A job of %s, from %s, waits for approval under the rule \"%s\". %s", subject->tenant,
        subject->actor ?: "the host", rule->name, rule->message ?: ""));
    return append_plain(text, raw.data);
}

/* One tenant's flood must not push out the notices of another. */
static bool enqueue(struct notices *notices, struct notice *notice)
{
    LOCKED(&notices->lock);
    int tenants_own = 0;
    for (struct notice *each = STAILQ_FIRST(&notices->waiting); each;
         each = STAILQ_NEXT(each, link))
        tenants_own += strcmp(each->tenant, notice->tenant) == 0;
    if (tenants_own >= MAX_WAITING_PER_TENANT)
        return false;
    STAILQ_INSERT_TAIL(&notices->waiting, notice, link);
    return true;
}

static void note_failure(struct notices *notices, const char *cause)
{
    notices->failed_posts++;
    log_failure("notify_failed", cause);
}

static void hear(struct hold_listener *listener, const struct audit_subject *subject,
                 const struct rule *rule)
{
    struct notices *notices = (struct notices *)listener;
    notices->held++;
    log_event("warning", "job_held",
              json_pack("{ss ss ss* ss}", "job_id", subject->job_id, "tenant", subject->tenant,
                        "actor", subject->actor, "rule", rule->name));
    struct notice *notice = notices->webhook ? calloc(1, sizeof *notice) : NULL;
    if (!notice)
        return;
    snprintf(notice->id, sizeof notice->id, "%s", subject->job_id);
    snprintf(notice->tenant, sizeof notice->tenant, "%s", subject->tenant);
    if (compose(&notice->text, subject, rule) == 0 && enqueue(notices, notice)) {
        eventfd_write(notices->wake_fd, 1);
        return;
    }
    notice_free(notice);
    note_failure(notices, "a tenant has too many notices waiting, so one was dropped");
}

static int append_option(struct bytes *config, const char *name, const char *value)
{
    TRY(bytes_append_format(config, "%s = \"", name));
    for (; *value; value++)
        TRY(bytes_append_format(config, "%s%c", strchr("\"\\", *value) ? "\\" : "", *value));
    return bytes_append_text(config, "\"\n");
}

/* A webhook's URL is its password, so it stays off the command line. */
static int post(const struct notices *notices, const struct notice *notice, struct error *error)
{
    const char *how = notices->url[0] ? "/console/#/approvals/" : "mayfly approvals ";
    json_auto_t *message =
        json_pack("{so}", "text",
                  json_sprintf("%s\n%s%s%s", notice->text.data, notices->url, how, notice->id));
    AUTO_FREE char *body = json_dumps(message, JSON_ENSURE_ASCII);
    CLEANUP(bytes_free) struct bytes config = {0};
    AUTO_CLOSE int file = memfd_create("notice", MFD_CLOEXEC);
    if (!body || append_option(&config, "url", notices->webhook) < 0 ||
        append_option(&config, "data-raw", body) < 0 ||
        write_all(file, config.data, config.size) < 0)
        return fail_errno(error, "cannot make a notice");
    const char *const argv[] = {
        notices->curl.text, "--disable",         "--silent",   "--show-error",
        "--fail",           "--globoff",         "--max-time", "10",
        "--output",         "/dev/null",         "--header",   "Content-Type: application/json",
        "--config",         PROGRAM_PASSED_FILE, NULL};
    return program_run(argv, file, error);
}

static struct notice *take(struct notices *notices)
{
    LOCKED(&notices->lock);
    struct notice *notice = STAILQ_FIRST(&notices->waiting);
    if (notice)
        STAILQ_REMOVE_HEAD(&notices->waiting, link);
    return notice;
}

/* A notice is tried for as long as its job is held. */
static void *deliver(void *context)
{
    struct notices *notices = context;
    for (int retry_ms = FIRST_RETRY_MS;;) {
        struct notice *notice = take(notices);
        struct error error;
        if (!notice) {
            eventfd_read(notices->wake_fd, &(eventfd_t){0});
        } else if (approval_poll(&notices->places, notice->id) != APPROVAL_PENDING) {
            notice_free(notice);
        } else if (post(notices, notice, &error) == 0) {
            notice_free(notice);
            retry_ms = FIRST_RETRY_MS;
        } else {
            note_failure(notices, error.text);
            if (!enqueue(notices, notice))
                notice_free(notice);
            poll(NULL, 0, retry_ms);
            retry_ms = MIN(2 * retry_ms, LAST_RETRY_MS);
        }
    }
    return NULL;
}

int notices_open(struct service *service, struct error *error)
{
    static struct notices notices = {.listener.hear = hear, .lock = PTHREAD_MUTEX_INITIALIZER};
    notices.places = *service->places;
    STAILQ_INIT(&notices.waiting);
    service->hold_listener = &notices.listener;
    if (!service->options->notify)
        return 0;
    TRY(program_find("curl", "curl", &notices.curl, error));
    if ((notices.wake_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return fail_errno(error, "cannot start --notify");
    return set_text(&notices.webhook, service->options->notify, error);
}

int notices_start(struct service *service, const char *url, struct error *error)
{
    struct notices *notices = (struct notices *)service->hold_listener;
    pthread_t thread;
    if (!notices->webhook)
        return 0;
    notices->url = strndup(url, strlen(url) - (url[0] && url[strlen(url) - 1] == '/'));
    if (!notices->url || (errno = pthread_create(&thread, NULL, deliver, notices)))
        return fail_errno(error, "cannot start --notify");
    pthread_detach(thread);
    return 0;
}

struct notice_counts notices_count(const struct service *service)
{
    const struct notices *notices = (const struct notices *)service->hold_listener;
    return (struct notice_counts){notices->held, notices->failed_posts};
}
