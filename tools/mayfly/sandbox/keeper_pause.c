/* How a keeper pauses its sandbox. */
#include <string.h>

#include "mayfly/sandbox/keeper.h"
#include "mayfly/sandbox/paused.h"
#include "vmm/base/io.h"

#define SYNC_NS (300 * NS_PER_SECOND)

int keeper_sync(struct keeper *keeper)
{
    keeper->link.deadline_ns = monotonic_ns() + SYNC_NS;
    TRY(link_send(&keeper->link, FRAME_SYNC, NULL, 0));
    return link_expect(&keeper->link, FRAME_DONE);
}

void keeper_retire_paused_files(struct keeper *keeper)
{
    if (keeper->has_paused_files)
        keeper->has_paused_files = paused_retire(keeper->folder, &keeper->record.id) < 0;
}

static int fail_to_write(const struct keeper *keeper, int status, struct result *result)
{
    if (status < 0)
        fail(&result->message, -status, "cannot pause the sandbox into %s/" SANDBOX_FOLDER ": %s",
             keeper->places.state.text, strerror(-status));
    return result_blame(result, VERDICT_ERROR, status);
}

static int save(struct keeper *keeper, int64_t age_ns, struct result *result)
{
    struct sandbox *sandbox = &keeper->sandbox;
    AUTO_CLOSE int state = paused_begin(keeper->folder, &keeper->record.id);
    TRY(fail_to_write(keeper, state, result));
    CLEANUP(frozen_close) struct frozen frozen = FROZEN_NONE;
    TRY(sandbox->level->freeze(sandbox, state, true, &frozen, result));
    struct record record = keeper->record;
    record.since_ns = realtime_ns();
    record.spent_ns = age_ns; /* even past its lifetime, if the guest was slow to sync */
    return fail_to_write(keeper, paused_commit(keeper->folder, &record, &frozen), result);
}

int keeper_pause(struct keeper *keeper, int64_t age_ns, struct result *result)
{
    struct sandbox *sandbox = &keeper->sandbox;
    keeper_retire_paused_files(keeper);
    int status = save(keeper, age_ns, result);
    keeper->has_paused_files = keeper->keeps_paused_files = status == 0;
    if (status < 0) {
        paused_abandon(keeper->folder, &keeper->record.id);
        AUTO_CLOSE int waking = sandbox->level->connect(sandbox, &(struct result){0});
        (void)waking;
    }
    return status;
}
