#include "guest/init/registry.h"

#include <stdio.h>
#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

/* For processes that pass registry_check_room at the same moment. */
#define SPARE_ENTRIES 64

/* A request's value is the kind. */
enum registry_request {
    ASK_ROOM,
    ASK_CLAIM,
    ASK_FIND,
    ASK_NEXT,
};

struct registry_entry {
    enum registry_kind kind;
    uint64_t ended; /* 0 while it lives, and then a serial number */
    struct letter letter;
};

/* Oldest first. */
static struct registry_entry
    entries[MAX_RUNNING_PROCESSES + MAX_ENDED_PROCESSES + MAX_CONTEXTS + SPARE_ENTRIES];
static size_t entry_count;
static uint64_t last_serial;

static void drop(struct registry_entry *entry)
{
    letter_close(&entry->letter);
    memmove(entry, entry + 1, (size_t)(entries + --entry_count - entry) * sizeof *entry);
}

static void notice_endings(void)
{
    for (size_t i = entry_count; i-- > 0;) {
        struct registry_entry *entry = &entries[i];
        if (entry->ended || !mailbox_is_closed(entry->letter.fds[ENTRY_MAILBOX_FD]))
            continue;
        entry->ended = ++last_serial;
        if (entry->kind == REGISTRY_CONTEXT)
            drop(entry);
    }
}

/* Returns whether there was one too many. */
static bool forget_first_ended(void)
{
    struct registry_entry *first = NULL;
    size_t count = 0;
    for (struct registry_entry *each = entries; each < entries + entry_count; each++) {
        count += each->ended != 0;
        if (each->ended && (!first || each->ended < first->ended))
            first = each;
    }
    if (count > MAX_ENDED_PROCESSES)
        drop(first);
    return count > MAX_ENDED_PROCESSES;
}

static bool has_room(enum registry_kind kind)
{
    size_t living = 0;
    for (size_t i = 0; i < entry_count; i++)
        living += entries[i].kind == kind && !entries[i].ended;
    return living < (kind == REGISTRY_CONTEXT ? MAX_CONTEXTS : MAX_RUNNING_PROCESSES);
}

static struct registry_entry *look_up(const struct letter *request)
{
    for (struct registry_entry *each = entries; each < entries + entry_count; each++)
        if ((int)each->kind == request->value &&
            (request->type == ASK_NEXT ? each->letter.serial > request->serial
                                       : strcmp(each->letter.name, request->name) == 0))
            return each;
    return NULL;
}

static int add(struct letter *request)
{
    enum registry_kind kind = request->value;
    if (entry_count == ARRAY_LENGTH(entries) || (kind == REGISTRY_CONTEXT && !has_room(kind)))
        return -EAGAIN;
    struct letter letter = LETTER(.serial = ++last_serial);
    memcpy(letter.name, request->name, sizeof letter.name);
    for (size_t i = 0; i < LETTER_FDS; i++)
        letter.fds[i] = take_fd(&request->fds[i]);
    entries[entry_count++] = (struct registry_entry){.kind = kind, .letter = letter};
    return 0;
}

static struct letter answer_to(struct letter *request)
{
    if (request->type == ASK_ROOM)
        return LETTER(.value = has_room(request->value) ? 0 : -EAGAIN);
    struct registry_entry *found = look_up(request);
    if (request->type != ASK_CLAIM)
        return found ? found->letter : LETTER(.value = -ENOENT);
    if (found && !found->ended) {
        struct letter taken = found->letter;
        taken.value = -EEXIST;
        return taken;
    }
    if (found)
        drop(found);
    return LETTER(.value = add(request));
}

void registry_serve(const struct registry *registry)
{
    CLEANUP(letter_close) struct letter request = LETTER();
    if (mailbox_receive(registry->ends[0], &request) < 0)
        return;
    notice_endings();
    while (forget_first_ended())
        continue;
    const struct letter answer = answer_to(&request);
    mailbox_answer(&request, &answer);
}

void registry_leave(void)
{
    for (size_t i = 0; i < entry_count; i++) {
        close(entries[i].letter.fds[ENTRY_MAILBOX_FD]);
        close(entries[i].letter.fds[ENTRY_FILE_FD]);
    }
}

static struct letter request_for(enum registry_request type, enum registry_kind kind,
                                 const char *name)
{
    struct letter request = LETTER(.type = type, .value = kind);
    snprintf(request.name, sizeof request.name, "%s", name);
    return request;
}

int registry_check_room(const struct registry *registry, enum registry_kind kind)
{
    const struct letter request = request_for(ASK_ROOM, kind, "");
    return mailbox_ask(registry->ends[1], &request, NULL);
}

int registry_claim(const struct registry *registry, enum registry_kind kind, const char *name,
                   int file, struct letter *entry)
{
    int ends[2];
    TRY(mailbox_open(ends));
    AUTO_CLOSE int ours = ends[0];
    struct letter request = request_for(ASK_CLAIM, kind, name);
    request.fds[ENTRY_MAILBOX_FD] = ends[1];
    request.fds[ENTRY_FILE_FD] = file;
    int status = mailbox_ask(registry->ends[1], &request, entry);
    close(ends[1]);
    return status ?: take_fd(&ours);
}

int registry_find(const struct registry *registry, enum registry_kind kind, const char *name,
                  struct letter *entry)
{
    const struct letter request = request_for(ASK_FIND, kind, name);
    return mailbox_ask(registry->ends[1], &request, entry);
}

int registry_next(const struct registry *registry, enum registry_kind kind, struct letter *entry)
{
    struct letter request = request_for(ASK_NEXT, kind, "");
    request.serial = entry->serial;
    letter_close(entry);
    return mailbox_ask(registry->ends[1], &request, entry);
}
