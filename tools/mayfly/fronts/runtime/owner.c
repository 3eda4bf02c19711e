#include "mayfly/fronts/runtime/owner.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "mayfly/fronts/runtime/control.h"
#include "mayfly/fronts/runtime/guest_config.h"
#include "vmm/base/cleanup.h"

static int find_card(struct vm_owner *owner)
{
    struct result *result = &owner->attendant.container.result;
    return result_blame(result, VERDICT_INVALID, card_find(&owner->card, &result->message));
}

static int launch(struct vm_owner *owner)
{
    struct container *container = &owner->attendant.container;
    struct result *result = &container->result;
    owner->bundle.job.has_card = owner->card.interface.index != 0;
    if (owner->bundle.job.has_card)
        TRY(result_blame(result, VERDICT_ERROR, state_note_card(owner->state, &result->message)));
    TRY(attendant_admit(&owner->attendant, owner->ends));
    json_auto_t *config = guest_config_make(owner->bundle.config, container_limits(container),
                                            owner->ends->stand_in, &result->message);
    TRY(result_blame(result, VERDICT_INVALID, config ? 0 : -EINVAL));
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/ns/mnt", owner->ends->stand_in);
    AUTO_CLOSE int view = open(path, O_RDONLY | O_CLOEXEC);
    if (view < 0)
        return result_fail(result, VERDICT_CANCELLED, "the container was killed");
    return container_create(
        container, &(struct container_parts){config, view, &owner->card,
                                             oci_bundle_has_engine_resolver(&owner->bundle)});
}

/* buildah, rootless podman and newer Dockers make the network between `create` and `start`. Nothing
 * has run by then, so a VM with a card takes the place of the first, if the policy allows it. */
static int take_late_network(struct vm_owner *owner)
{
    struct container *container = &owner->attendant.container;
    if (owner->bundle.job.has_card)
        return 0;
    TRY(find_card(owner));
    if (!owner->card.interface.index)
        return 0;
    result_fail(&container->result, VERDICT_CANCELLED, "the engine has added a network");
    container_end(container);
    result_free(&container->result);
    container->result = (struct result){0};
    return launch(owner);
}

/* A command that has yet to run has no handlers, so most signals end it. */
static int take_early_signal(struct vm_owner *owner)
{
    struct result *result = &owner->attendant.container.result;
    struct frame_signal signal = {.number = SIGKILL};
    recv(owner->ends->signal_fd, &signal, sizeof signal, MSG_DONTWAIT);
    int number = (int)signal.number;
    if (number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH)
        return 0;
    result->cancel_signal = number;
    return result_fail(result, VERDICT_CANCELLED, "the container was killed before it started");
}

static int await_start(struct vm_owner *owner)
{
    struct link *link = &owner->attendant.container.link;
    for (;;) {
        struct pollfd watched[] = {{owner->ends->signal_fd, POLLIN, 0},
                                   {owner->ends->cancel_fd, POLLIN, 0},
                                   {link->channel.fd, POLLIN, 0},
                                   {owner->listener, POLLIN, 0}};
        poll(watched, ARRAY_LENGTH(watched), -1);
        if (watched[0].revents || watched[1].revents)
            TRY(take_early_signal(owner));
        if (watched[2].revents)
            return link_receive(link) ?: link_violation(link, "a frame out of turn");
        enum owner_request request = 0;
        AUTO_CLOSE int client = watched[3].revents ? control_accept(owner->listener, &request) : -1;
        if (client >= 0 && request == OWNER_START) {
            owner->starter = take_fd(&client);
            return 0;
        }
    }
}

static int obey(struct container *container, enum owner_request request, struct error *error)
{
    if (request == OWNER_CONNECT)
        return container_connect(container, error);
    if (request == OWNER_PAUSE || request == OWNER_RESUME)
        return container_suspend(container, request == OWNER_PAUSE, error);
    return fail(error, EINVAL, "the container has been started already");
}

static void *serve(void *context)
{
    struct vm_owner *owner = context;
    for (;;) {
        enum owner_request request;
        struct error error;
        AUTO_CLOSE int client = control_accept(owner->listener, &request);
        if (client == -EINVAL)
            return NULL;
        if (client < 0)
            continue;
        int outcome = obey(&owner->attendant.container, request, &error);
        AUTO_CLOSE int stream = request == OWNER_CONNECT ? outcome : -1;
        control_answer(client, outcome < 0 ? &error : NULL, stream);
    }
}

static void on_started(void *context)
{
    struct vm_owner *owner = context;
    owner->is_serving = pthread_create(&owner->server, NULL, serve, owner) == 0;
    if (!owner->is_serving)
        close_fd(&owner->listener);
    control_answer(owner->starter, NULL, -1);
    close_fd(&owner->starter);
}

void vm_owner_run(struct stand_in_owner *ends, void *context)
{
    struct vm_owner *owner = context;
    struct attendant *attendant = &owner->attendant;
    owner->ends = ends;
    owner->card = CARD_NONE;
    owner->starter = -1;
    int status = find_card(owner) ?: launch(owner);
    stand_in_report(ends, status < 0 ? attendant_failure(attendant) : NULL);
    if (status == 0 && await_start(owner) == 0 && take_late_network(owner) == 0)
        container_attend(&attendant->container, &(struct task_control){.signal_fd = ends->signal_fd,
                                                                       .on_started = on_started,
                                                                       .context = owner});
    if (owner->starter >= 0)
        control_answer(owner->starter, attendant_failure(attendant), -1);
    shutdown(owner->listener, SHUT_RDWR);
    if (owner->is_serving)
        pthread_join(owner->server, NULL);
    close_fd(&owner->listener);
    attendant_finish(attendant, ends);
    card_close(&owner->card);
}
