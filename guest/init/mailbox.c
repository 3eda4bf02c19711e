#include "guest/init/mailbox.h"

#include <poll.h>
#include <sys/socket.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

int mailbox_open(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
}

void mailbox_close(int *mailbox)
{
    /* gVisor would keep the descriptors of unread letters open, and their senders waiting. */
    if (*mailbox >= 0 && shutdown(*mailbox, SHUT_RD) == 0)
        for (struct letter letter = LETTER(); mailbox_receive(*mailbox, &letter) == 0;)
            letter_close(&letter);
    close_fd(mailbox);
}

bool mailbox_is_closed(int sending_end)
{
    /* Nothing is ever sent this way, so any event is the end. */
    return poll(&(struct pollfd){.fd = sending_end, .events = POLLIN}, 1, 0) > 0;
}

int mailbox_post(int mailbox, const struct letter *letter)
{
    int fds[1 + LETTER_FDS];
    size_t count = 0;
    if (letter->reply_fd >= 0)
        fds[count++] = letter->reply_fd;
    for (size_t i = 0; i < LETTER_FDS && letter->fds[i] >= 0; i++)
        fds[count++] = letter->fds[i];
    int status = send_with_fds(mailbox, letter, sizeof *letter, fds, count);
    return status == -ECONNRESET ? -EPIPE : status;
}

int mailbox_receive(int mailbox, struct letter *letter)
{
    int fds[1 + LETTER_FDS];
    struct letter sent;
    ssize_t size = receive_with_fds(mailbox, &sent, sizeof sent, fds, ARRAY_LENGTH(fds));
    if (size != sizeof sent)
        return size == 0 || size == -ECONNRESET ? -EPIPE : size < 0 ? (int)size : -EPROTO;
    const int *next = fds;
    *letter = sent;
    letter->reply_fd = sent.reply_fd >= 0 ? *next++ : -1;
    for (size_t i = 0; i < LETTER_FDS; i++)
        letter->fds[i] = *next++;
    return 0;
}

int mailbox_ask(int mailbox, const struct letter *request, struct letter *answer)
{
    int ends[2];
    TRY(mailbox_open(ends));
    AUTO_CLOSE int ours = ends[0];
    struct letter sent = *request;
    sent.reply_fd = ends[1];
    int status = mailbox_post(mailbox, &sent);
    close(ends[1]);
    CLEANUP(letter_close) struct letter unwanted = LETTER();
    answer = answer ?: &unwanted;
    return status ?: mailbox_receive(ours, answer) ?: answer->value;
}

void mailbox_answer(const struct letter *request, const struct letter *answer)
{
    if (request->reply_fd >= 0)
        mailbox_post(request->reply_fd, answer);
}

void letter_close(struct letter *letter)
{
    for (size_t i = 0; i < LETTER_FDS; i++)
        close_fd(&letter->fds[i]);
    close_fd(&letter->reply_fd);
}
