/* The requests of guest/protocol/container.h. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>

#include "guest/init/card.h"
#include "guest/init/crun.h"
#include "guest/init/session_state.h"
#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

struct spec_path {
    char text[32];
};

static struct spec_path spec_path(void)
{
    struct spec_path path;
    snprintf(path.text, sizeof path.text, "/dev/shm/spec-%d", getpid());
    return path;
}

int session_take_spec(struct session *session, const struct frame *frame)
{
    AUTO_CLOSE int fd = open(spec_path().text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || write_all(fd, frame->payload, frame->size) < 0)
        return fail_errno(&session->error, "cannot keep the container's specification");
    return 0;
}

int session_take_card(struct session *session, const struct frame *frame)
{
    session->has_own_network = true;
    return card_enter_namespace(frame, &session->error);
}

static int prepare_machine(struct session *session)
{
    if (mount(SHARE_TAG, CONTAINER_SHARE, "virtiofs", MS_NODEV, NULL) < 0 ||
        mount(CONTAINER_SHARE, CONTAINER_ROOT, NULL, MS_BIND, NULL) < 0)
        return fail_errno(&session->error, "cannot mount the container's root");
    return session->has_own_network ? 0 : card_enter_namespace(NULL, &session->error);
}

int session_container(struct session *session, const struct frame *frame)
{
    struct frame_container request;
    frame_read(frame, &request, sizeof request);
    if (request.action == CONTAINER_CREATE)
        TRY(prepare_machine(session));
    /* crun gives the pipes to the container's user. */
    if (!session->process.is_open)
        TRY(process_open(&session->process, 0, &(struct user){0}, NULL, &session->error));
    int status = crun_spawn(&session->process, &request, spec_path().text, &session->error);
    unlink(spec_path().text);
    TRY(session_blame_request(session, status));
    session->process.container_action = request.action;
    return session_reply_done(session);
}

int session_start_container(struct session *session, const struct frame *frame)
{
    struct frame_start start;
    frame_read(frame, &start, sizeof start);
    process_resize(&session->process, &start.window);
    if (session->process.container_action == CONTAINER_CREATE)
        TRY(session_blame_request(session, crun_start(&session->error)));
    TRY(channel_queue(&session->channel, FRAME_STARTED, NULL, 0));
    TRY(job_attend(&session->channel, &session->process, NULL, &session->runner, &start,
                   monotonic_ns()));
    return session_reply_done(session);
}
