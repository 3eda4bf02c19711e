#include "mayfly/fronts/service/e2b/new_sandbox.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/image/image.h"
#include "mayfly/job/json_values.h"
#include "mayfly/job/labels.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/io.h"

#define MAX_SECONDS (10LL * 365 * 24 * 3600)
#define E2B_HOME "/home/user"

static bool says_nothing(const json_t *value)
{
    return json_is_null(value) || (json_is_object(value) && json_object_size(value) == 0) ||
           (json_is_array(value) && json_array_size(value) == 0);
}

int e2b_refuse_others(struct request *request, json_t *object, const char *prefix,
                      const char *const *known)
{
    const char *key;
    const json_t *value;
    json_object_foreach (object, key, value) {
        const char *const *each = known;
        while (*each && strcmp(*each, key) != 0)
            each++;
        if (!*each && !says_nothing(value))
            return refuse(request, PROBLEM_BAD_REQUEST, "Mayfly does not offer \"%s%s\"", prefix,
                          key);
    }
    return 0;
}

int e2b_read_timeout(struct sandbox_call *call, const json_t *body, int64_t *ns)
{
    const json_t *value = json_object_get(body, "timeout");
    uint64_t ceiling = policy_ceiling(call->policy, call->request->caller.tenant, max_lifetime_ns);
    *ns = (int64_t)MIN((uint64_t)DEFAULT_LIFETIME_NS, ceiling);
    if (!value || json_is_null(value))
        return 0;
    if (!json_is_integer(value) || json_integer_value(value) < 0)
        return refuse(call->request, PROBLEM_BAD_REQUEST, "\"timeout\" must be whole seconds");
    *ns = MIN(json_integer_value(value), MAX_SECONDS) * NS_PER_SECOND ?: 1;
    return 0;
}

struct timeouts e2b_timeouts(int64_t lifetime_ns, bool pauses_at_end)
{
    return (struct timeouts){.idle_ns = MAX_SECONDS * NS_PER_SECOND,
                             .lifetime_ns = lifetime_ns,
                             .on_idle = ON_IDLE_REMOVE,
                             .pauses_at_end = pauses_at_end};
}

/* Gives 1 for true, 0 for false, and `usual` for nothing. */
static int read_flag(struct request *request, const json_t *object, const char *key, bool usual)
{
    const json_t *value = json_object_get(object, key);
    if (!value || json_is_null(value) || json_is_boolean(value))
        return json_is_boolean(value) ? json_is_true(value) : usual;
    return refuse(request, PROBLEM_BAD_REQUEST, "\"%s\" must be true or false", key);
}

static int blame(struct request *request, const char *key, int status)
{
    struct problem *problem = &request->problem;
    return status < 0 ? problem_blame(problem, PROBLEM_BAD_REQUEST,
                                      fail_within(&problem->words, status, "\"%s\"", key))
                      : 0;
}

static int choose_template(struct sandbox_call *call, const char *template)
{
    struct request *request = call->request;
    struct job *job = &call->job;
    struct error *error = &request->problem.words;
    json_auto_t *snapshot = NULL;
    job->image_is_default = false;
    if (snapshot_describe(call->front.places, job->tenant, template, &snapshot, error) == 0) {
        free(TAKE(job->image));
        return set_text(&job->from, template, error);
    }
    const char *image = strcmp(template, "base") == 0                  ? "dev"
                        : strcmp(template, "code-interpreter-v1") == 0 ? "data"
                                                                       : template;
    if (!text_is_name(image) ||
        image_kind_of(call->front.places, job->tenant, image) == IMAGE_MISSING)
        return refuse(request, PROBLEM_NOT_FOUND,
                      "there is no template '%s': under Mayfly one is an image or a snapshot",
                      template);
    bool is_like_e2b = strcmp(image, "dev") == 0 || strcmp(image, "data") == 0;
    if (is_like_e2b && !job->workdir)
        TRY(set_text(&job->workdir, E2B_HOME, error));
    return set_text(&job->image, image, error);
}

static bool is_everywhere(const char *selector)
{
    return strcmp(selector, "0.0.0.0/0") == 0 || strcmp(selector, "::/0") == 0;
}

static int add_if_reachable(struct texts *allow, const struct texts *reachable,
                            struct destination host, uint16_t port, struct error *error)
{
    host.port = port;
    if (port == 0 || !destinations_cover(reachable, &host))
        return 0;
    return set_destination(allow, destination_format(&host).text, error) ?: 1;
}

/* E2B names no ports, so the host gets the web's and those that the operator has named. */
static int allow_host(struct request *request, const char *selector, const struct texts *reachable,
                      struct texts *allow)
{
    struct error *error = &request->problem.words;
    int length = (int)strcspn(selector, "/");
    bool is_v6 = strchr(selector, ':');
    if (selector[length] && strcmp(selector + length, is_v6 ? "/128" : "/32") != 0)
        return refuse(
            request, PROBLEM_BAD_REQUEST,
            "Mayfly does not offer a range such as %s in \"network.allowOut\": name hosts",
            selector);
    struct destination_text text;
    struct destination host, named;
    snprintf(text.text, sizeof text.text, is_v6 ? "[%.*s]:443" : "%.*s:443", length, selector);
    TRY(blame(request, "network.allowOut", destination_parse(&host, text.text, error)));

    bool is_reachable = false;
    for (size_t i = 0; i < reachable->count + 2; i++) {
        named.port = i == reachable->count ? 443 : 80;
        if (i < reachable->count)
            TRY(destination_parse(&named, reachable->items[i], error));
        int added = add_if_reachable(allow, reachable, host, named.port, error);
        TRY(blame(request, "network.allowOut", added));
        is_reachable |= added;
    }
    return is_reachable ? 0
                        : refuse(request, PROBLEM_DENIED,
                                 "the sandbox asks to reach %s, which is neither an --allow of the "
                                 "service nor in the policy's \"allow\" for the tenant",
                                 selector);
}

static int read_selectors(struct request *request, json_t *network, const char *key,
                          struct texts *selectors)
{
    json_t *value = json_object_get(network, key);
    if (!value || says_nothing(value))
        return 0;
    return blame(request, key, read_words(selectors, value, &request->problem.words));
}

static int choose_network(struct sandbox_call *call, json_t *network, bool has_internet)
{
    struct request *request = call->request;
    struct job *job = &call->job;
    CLEANUP(texts_free) struct texts reachable = {0};
    CLEANUP(texts_free) struct texts wanted = {0};
    CLEANUP(texts_free) struct texts denied = {0};
    TRY(read_selectors(request, network, "allowOut", &wanted));
    TRY(read_selectors(request, network, "denyOut", &denied));
    TRY(policy_reachable(call->policy, job->tenant, &call->defaults.allow, &reachable,
                         &request->problem.words));
    for (size_t i = 0; i < denied.count; i++)
        if (!is_everywhere(denied.items[i]))
            return refuse(request, PROBLEM_BAD_REQUEST,
                          "Mayfly does not offer \"network.denyOut\" but for 0.0.0.0/0: list what "
                          "is allowed in \"allowOut\"");

    texts_free(&job->allow);
    bool wants_all = has_internet && wanted.count == 0 && denied.count == 0;
    for (size_t i = 0; i < wanted.count; i++) {
        wants_all |= strcmp(wanted.items[i], "0.0.0.0/0") == 0; /* "::/0" alone opens nothing */
        if (!is_everywhere(wanted.items[i]))
            TRY(allow_host(request, wanted.items[i], &reachable, &job->allow));
    }
    if (!wants_all) {
        secrets_free(&job->secrets); /* the service's own, which would bring their destinations */
        return 0;
    }
    texts_free(&job->allow);
    return texts_add_all(&job->allow, &reachable)
               ?: secrets_allow(&job->secrets, &job->allow, &request->problem.words);
}

static int check_keys(struct request *request, json_t *body)
{
    static const char *const keys[] = {"templateID", "timeout",   "envVars",
                                       "metadata",   "secure",    "allow_internet_access",
                                       "network",    "autoPause", "autoPauseMemory",
                                       "autoResume", NULL};
    static const char *const network_keys[] = {"allowOut", "denyOut", "allowPublicTraffic", NULL};
    json_t *network = json_object_get(body, "network");
    TRY(e2b_refuse_others(request, body, "", keys));
    if (network && !json_is_null(network) && !json_is_object(network))
        return refuse(request, PROBLEM_BAD_REQUEST, "\"network\" must be an object");
    if (json_is_false(json_object_get(body, "autoPauseMemory")))
        return refuse(request, PROBLEM_BAD_REQUEST,
                      "Mayfly does not offer a pause without memory (\"autoPauseMemory\")");
    return e2b_refuse_others(request, network, "network.", network_keys);
}

int e2b_read_new_sandbox(struct sandbox_call *call, json_t *body, struct timeouts *timeouts)
{
    struct request *request = call->request;
    struct error *error = &request->problem.words;
    struct job *job = &call->job;
    json_t *network = json_object_get(body, "network"), *env = json_object_get(body, "envVars");
    const char *template = e2b_text_at(body, "templateID") ?: "base";
    int has_internet, pauses, may_be_public;
    int64_t lifetime_ns;
    TRY(check_keys(request, body));
    TRY(has_internet = read_flag(request, body, "allow_internet_access", true));
    TRY(pauses = read_flag(request, body, "autoPause", false));
    TRY(may_be_public = read_flag(request, network, "allowPublicTraffic", true));
    TRY(e2b_read_timeout(call, body, &lifetime_ns));
    *timeouts = e2b_timeouts(lifetime_ns, pauses);

    TRY(job_take_defaults(job, &call->defaults));
    TRY(choose_template(call, template));
    TRY(choose_network(call, network, has_internet));
    TRY(blame(request, "metadata",
              labels_read_json(&job->labels, json_object_get(body, "metadata"), error)));
    if (env && !json_is_null(env))
        TRY(blame(request, "envVars", read_env(&job->env, env, error)));

    struct e2b_settings settings = {.auto_resume = json_is_true(json_object_get(
                                        json_object_get(body, "autoResume"), "enabled")),
                                    .may_be_public = may_be_public};
    snprintf(settings.template, sizeof settings.template, "%s", template);
    return (job->front_data = e2b_settings_to_text(&settings)) ? 0 : -ENOMEM;
}
