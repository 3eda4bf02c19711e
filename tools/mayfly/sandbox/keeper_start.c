/* The beginning and the end of a keeper's sandbox. */
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "mayfly/agent/task.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/isolation/reaper.h"
#include "mayfly/sandbox/keeper.h"
#include "mayfly/sandbox/paused.h"
#include "vmm/base/io.h"

#define START_NS (180 * NS_PER_SECOND)
#define RESUME_NS (30 * NS_PER_SECOND) /* short, since the guest is not yet metered */

static int receive_request(int creator, json_t **request, struct frozen *origin)
{
    struct wire_message message;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    TRY(wire_receive(creator, &message, &files));
    if (message.version != WIRE_VERSION || message.type != WIRE_LAUNCH)
        return -EPROTO;
    CLEANUP(bytes_free) struct bytes text = {0};
    lseek(files.fds[0], 0, SEEK_SET);
    TRY(bytes_read(&text, files.fds[0], SIZE_MAX / 2));
    TRY(versioned_json_parse(text.data, text.size, RECORD_VERSION, request));
    return wire_receive(creator, &message, origin);
}

static int fail_to_keep(const struct keeper *keeper, int status, struct error *error)
{
    return fail(error, -status, "cannot keep a sandbox in %s/" SANDBOX_FOLDER ": %s",
                keeper->places.state.text, strerror(-status));
}

static int fail_as_mismatch(struct error *error)
{
    return fail(error, EPROTO, KEEPER_PROGRAM " does not match mayfly: install Mayfly again");
}

/* The claim comes first, so that the files are those of the sandbox's latest pause. */
static int read_paused(struct keeper *keeper, const char *id, const json_t *request,
                       struct frozen *origin, struct error *error)
{
    struct record *record = &keeper->record;
    snprintf(record->id.text, sizeof record->id.text, "%s", id);
    keeper->has_resumed = keeper->has_paused_files = keeper->keeps_paused_files = true;
    keeper->record_fd = record_claim_again(keeper->folder, &record->id);
    int status =
        keeper->record_fd < 0 ? keeper->record_fd : record_read_paused(record, keeper->folder);
    if (status == -EWOULDBLOCK || status == -ENOENT)
        return fail(error, EWOULDBLOCK, "sandbox %s is not paused", id);
    status = status ?: paused_open(keeper->folder, record, origin);
    if (status < 0)
        return fail(error, -status,
                    "cannot open the paused sandbox in %s/" SANDBOX_FOLDER "/%s: %s",
                    keeper->places.state.text, record_file_name(&record->id, PAUSED_EXTENSION).text,
                    strerror(-status));
    record->is_paused = false;
    record->machine_bytes = record->stored_bytes = 0;
    record->timeouts.lifetime_ns = MAX(record->timeouts.lifetime_ns,
                                       json_integer_value(json_object_get(request, "lifetime_ns")));
    keeper->credentials.upstream.server = record->upstream;
    return 0;
}

static int read_new(struct keeper *keeper, json_t *request, struct error *error)
{
    if (record_from_json(&keeper->record, request) < 0 ||
        credentials_from_json(&keeper->credentials, json_object_get(request, "credentials")) < 0)
        return fail_as_mismatch(error);
    return 0;
}

static int read_request(struct keeper *keeper, int creator, struct frozen *origin,
                        struct error *error)
{
    json_auto_t *request = NULL;
    if (receive_request(creator, &request, origin) < 0)
        return fail_as_mismatch(error);
    TRY(places_find(&keeper->places, error));
    TRY(keeper->folder = places_open_state(&keeper->places, SANDBOX_FOLDER, error));
    const char *paused_id = json_string_value(json_object_get(request, "resume"));
    TRY(paused_id ? read_paused(keeper, paused_id, request, origin, error)
                  : read_new(keeper, request, error));

    /* If the number is already another's, answering the creator fails, and ends the sandbox. */
    pid_t owner = keeper->record.owner_pid;
    if (owner && (keeper->owner = pidfd_open(owner, 0)) < 0)
        return fail_errno(error, "cannot tie the sandbox to its creator");
    keeper->budget.limit_ns = json_integer_value(json_object_get(request, "max_cpu_time_ns"));
    const struct setup *setup = &keeper->record.setup;
    const struct isolation *level;
    TRY(isolation_find(setup->isolation, &level, error));
    keeper->sandbox.level = isolation_base(level);
    keeper->spec = (struct sandbox_spec){
        .places = &keeper->places,
        .image = &keeper->image,
        .limits = limits_with_defaults(&setup->limits, false),
        .asked = limits_from_json(json_object_get(request, "asked")),
        .user = setup->user,
        .tenant = setup->tenant,
        .mounts = &keeper->record.mounts,
        .cold = json_is_true(json_object_get(request, "cold")),
        .shares_disk = json_is_true(json_object_get(request, "shares_disk")),
        .meter = &keeper->template_meter,
        .cancel_fd = paused_id ? -1 : creator,
        .resumes = paused_id != NULL,
        .has_network = lasting_has_network(&keeper->record),
        .lasting = true,
        .from = origin->fds[FROZEN_STATE] >= 0 ? origin : NULL,
    };
    if (keeper->spec.from)
        return 0;
    TRY(image_find(&keeper->image, &keeper->places, setup->tenant, setup->image, error));
    if (strcmp(keeper->image.digest, setup->image_digest) != 0)
        return fail(error, EAGAIN, "the image '%s' has just changed: try again", setup->image);
    return 0;
}

int keeper_hold(struct keeper *keeper, int cancel_fd, int64_t timeout_ns)
{
    const struct setup *setup = &keeper->record.setup;
    struct link *link = &keeper->link;
    link_close(link);
    TRY(sandbox_open_link(&keeper->sandbox, link, cancel_fd, timeout_ns, &keeper->result));
    TRY(task_describe(&(struct task){.user = setup->user, .workdir = setup->workdir}, link));
    struct frame_hold hold = {.memory_bytes = setup->limits.memory_bytes,
                              .pids = (uint32_t)setup->limits.pids};
    TRY(link_send(link, FRAME_HOLD, &hold, sizeof hold));
    TRY(link_await_version(link));
    keeper->record.agent_version = link->agent_version;
    link->cancel_fd = -1;
    return 0;
}

static int start_sandbox(struct keeper *keeper)
{
    TRY(keeper->sandbox.level->start(&keeper->sandbox, &keeper->spec, &keeper->result));
    bool has_booted = !keeper->has_resumed || keeper->spec.cold;
    return keeper_hold(keeper, keeper->spec.cancel_fd, has_booted ? START_NS : RESUME_NS);
}

/* Nobody can find the sandbox until its record has been written. */
static int claim_id(struct keeper *keeper, struct error *error)
{
    struct record *record = &keeper->record;
    record->since_ns = realtime_ns();
    record->keeper_pid = getpid();
    if (!keeper->has_resumed) {
        record->created_ns = record->since_ns;
        text_random_id(record->seed, SEED_DIGITS);
        keeper->record_fd = record_claim(keeper->folder, &record->id);
    }
    if (keeper->record_fd < 0)
        return fail_to_keep(keeper, keeper->record_fd, error);
    struct sockaddr_un address = record_socket_address(keeper->folder, &record->id);
    int fd = keeper->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return fail_to_keep(keeper, -errno, error);
    return 0;
}

int keeper_write_record(struct keeper *keeper, struct error *error)
{
    json_auto_t *object = record_to_json(&keeper->record, error);
    CLEANUP(bytes_free) struct bytes text = {0};
    int status =
        json_append(&text, object)
            ?: record_replace(keeper->folder, &keeper->record.id, &keeper->record_fd, &text);
    return status < 0 ? fail_to_keep(keeper, status, error) : 0;
}

/* A sandbox is not kept from resuming because another program has taken its ports meanwhile. */
static int open_network(struct keeper *keeper, int creator)
{
    struct published_ports *published = &keeper->record.published;
    int cancel_fd = keeper->has_resumed ? -1 : creator;
    for (size_t i = 0; keeper->has_resumed && i < published->count; i++)
        if (!network_port_is_free(published->items[i].host))
            published->items[i].host = 0;
    return keeper_open_network(keeper, cancel_fd, START_NS, &keeper->result);
}

int keeper_start(struct keeper *keeper, int creator)
{
    *keeper = (struct keeper){
        .link = LINK_CLOSED, .folder = -1, .record_fd = -1, .listener = -1, .owner = -1};
    struct result *result = &keeper->result;
    struct sandbox *sandbox = &keeper->sandbox;
    CLEANUP(frozen_close) struct frozen origin = FROZEN_NONE;
    TRY(result_blame(result, VERDICT_ERROR,
                     read_request(keeper, creator, &origin, &result->message)));
    int status = start_sandbox(keeper);
    bool broke = result->verdict == VERDICT_ERROR || result->verdict == VERDICT_CRASHED;
    if (status < 0 && broke && sandbox->state && sandbox->level->forget_cache(sandbox)) {
        sandbox_destroy(sandbox, false);
        status = start_sandbox(keeper);
    }
    keeper->spec.from = NULL;
    keeper->spec.cancel_fd = -1;
    TRY(status);
    TRY(result_blame(result, VERDICT_ERROR, claim_id(keeper, &result->message)));
    if (lasting_has_network(&keeper->record))
        TRY(open_network(keeper, creator));
    return result_blame(result, VERDICT_ERROR, keeper_write_record(keeper, &result->message));
}

void keeper_end(struct keeper *keeper)
{
    close_fd(&keeper->listener);
    network_close(&keeper->network, &keeper->result);
    credentials_free(&keeper->credentials);
    sandbox_destroy(&keeper->sandbox, false);
    reaper_drain(); /* its memory counts as free once the record has gone */
    link_close(&keeper->link);
    if (!keeper->keeps_paused_files)
        keeper_retire_paused_files(keeper);
    if (keeper->record_fd >= 0)
        record_remove(keeper->folder, &keeper->record.id);
    close_fd(&keeper->record_fd);
    close_fd(&keeper->folder);
    close_fd(&keeper->owner);
}
