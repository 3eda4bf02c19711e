/* Following a job of the queue. Its worker never waits for a watcher. */
#include <poll.h>
#include <sys/eventfd.h>

#include "mayfly/fronts/service/queue_state.h"

void queue_add_output(struct live_job *job, int index, const struct blob *so_far)
{
    LOCKED(&job->queue->lock);
    blob_free(&job->output[index]);
    job->output[index] = blob_share(so_far);
    for (struct watcher *each = LIST_FIRST(&job->watchers); each; each = LIST_NEXT(each, link))
        if (each->wants_output)
            eventfd_write(each->fd, 1);
}

void watchers_release(struct live_job *job)
{
    for (struct watcher *each = LIST_FIRST(&job->watchers); each; each = LIST_NEXT(each, link)) {
        each->job = NULL;
        eventfd_write(each->fd, 1);
    }
    blob_free(&job->output[0]);
    blob_free(&job->output[1]);
}

int watcher_start(struct watcher *watcher, struct queue *queue, const char *id)
{
    if ((watcher->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return -errno;
    watcher->queue = queue;
    LOCKED(&queue->lock);
    if ((watcher->job = queue_find(queue, id)))
        LIST_INSERT_HEAD(&watcher->job->watchers, watcher, link);
    return 0;
}

bool watcher_has_job(struct watcher *watcher)
{
    LOCKED(&watcher->queue->lock);
    return watcher->job;
}

static int share_output(struct watcher *watcher, int index, struct blob *output)
{
    LOCKED(&watcher->queue->lock);
    if (!watcher->job)
        return -ENOENT;
    *output = blob_share(&watcher->job->output[index]);
    return 0;
}

ssize_t watcher_read(struct watcher *watcher, int index, uint64_t offset, char *to, size_t capacity)
{
    CLEANUP(blob_free) struct blob output = {0};
    TRY(share_output(watcher, index, &output));
    return blob_read(&output, offset, to, capacity);
}

int watcher_wait(struct watcher *watcher, int cancel_fd, int timeout_ms)
{
    struct pollfd fds[] = {{.fd = watcher->fd, .events = POLLIN},
                           {.fd = cancel_fd, .events = POLLIN}};
    TEMP_FAILURE_RETRY(poll(fds, ARRAY_LENGTH(fds), timeout_ms));
    if (eventfd_read(watcher->fd, &(eventfd_t){0}) == 0)
        return 1;
    return fds[1].revents ? -ECANCELED : 0;
}

void watcher_stop(struct watcher *watcher)
{
    if (watcher->fd < 0)
        return;
    LOCKED(&watcher->queue->lock);
    if (watcher->job)
        LIST_REMOVE(watcher, link);
    watcher->job = NULL;
    close_fd(&watcher->fd);
}
