/* The folder of lasting sandboxes. Each has ID.json, which its keeper holds locked for as long as
 * it lives, and ID.socket. Whoever comes across the files of a dead keeper removes them. A sandbox
 * with no keeper is paused if it has the folder ID.paused, which paused.h describes. */
#pragma once

#include <sys/un.h>

#include "mayfly/common/bytes.h"
#include "mayfly/common/places.h"
#include "mayfly/job/destination.h"
#include "mayfly/job/secret.h"
#include "mayfly/sandbox/setup.h"

#define SANDBOX_FOLDER "sandboxes"
#define RECORD_VERSION 1

struct sandbox_id {
    char text[13];
};

enum idle_action {
    ON_IDLE_UNSAID,
    ON_IDLE_REMOVE,
    ON_IDLE_PAUSE,
};

/* When a sandbox ends or pauses by itself. In a request, 0 means that the user did not say. */
struct timeouts {
    int64_t idle_ns;
    int64_t lifetime_ns; /* which passes only while it runs */
    enum idle_action on_idle;
    bool pauses_at_end;     /* of its lifetime, in place of ending. Forks do not inherit it */
    bool ends_with_creator; /* however that process ends. Nor do they inherit this */
};

static inline bool timeouts_pause_by_themselves(const struct timeouts *timeouts)
{
    return timeouts->on_idle == ON_IDLE_PAUSE || timeouts->pauses_at_end;
}

#define SEED_DIGITS 64
#define MAX_PRIVATE_PORTS 256

/* Those of the guest's that the service may connect to. */
struct private_ports {
    uint16_t items[MAX_PRIVATE_PORTS];
    size_t count;
};

/* Starts as all zeros. */
struct record {
    struct sandbox_id id;
    struct setup setup;
    struct timeouts timeouts;
    /* The network is no part of the setup, since a snapshot must not carry a permission. */
    struct texts allow;
    struct public_only public_only;
    struct published_ports published;
    struct private_ports private_ports;
    struct secrets secrets;      /* their values are never written */
    struct destination upstream; /* the upstream proxy, if it has a port */
    struct network_caps caps;
    struct texts labels;
    struct texts mounts;
    int64_t approved_ns; /* the lifetime that an approver saw, or 0 if it needed none */
    char *front_data;    /* NULL, or what the front that created it wants to remember, in UTF-8 */

    /* The keeper sets the rest. One of release 0.1.0 sets only the first two. */
    int64_t created_ns; /* on the wall clock */
    int keeper_pid;     /* 0 while it is paused */
    int owner_pid;      /* if it `ends_with_creator` */
    int64_t since_ns;   /* on the wall clock: when it was created, or last paused or resumed */
    int64_t spent_ns;   /* of its lifetime, until then */
    uint32_t agent_version;
    char seed[SEED_DIGITS + 1]; /* random, and never shown: fronts derive access tokens from it */

    bool is_paused;
    uint64_t machine_bytes; /* while it is paused: as in struct frozen, and what its files take */
    uint64_t stored_bytes;
};

/* How much of its lifetime has passed. */
int64_t record_age_ns(const struct record *record);

/* Fails if the sandbox's agent is too old for `what`, which is named as a user asked for it. */
int record_check_agent(const struct record *record, const char *what, struct error *error);

/* A paused sandbox keeps these keys across upgrades, so none may change its meaning. NULL, with the
 * reason, if a setting cannot be kept. */
json_t *record_to_json(const struct record *record, struct error *error);
int record_from_json(struct record *record, const json_t *object);
void record_free(struct record *record);

/* -ENOENT unless the sandbox runs or is paused, and is this tenant's. A NULL tenant is any. */
int record_find(struct record *record, const struct places *places, const char *tenant,
                const char *id, struct error *error);

/* Parses nothing, so it is quick. False if that cannot be told. For a sandbox that lives,
 * `edition` gets a number that changes whenever its record does. */
bool record_has_ended(const struct places *places, const char *id, uint64_t *edition);

/* Quick. Whether it is paused, or may just now be pausing or resuming. */
bool record_has_paused_files(const struct places *places, const struct sandbox_id *id);

/* Whether a name in the folder is that of a record, or of a paused sandbox. */
bool record_parse_name(const char *name, struct sandbox_id *id);

/* Calls `visit` with each record that record_find would give, until it fails. */
int record_each(const struct places *places, const char *tenant,
                int (*visit)(const struct record *record, void *context), void *context,
                struct error *error);

/* Removes the files of dead keepers, and returns how many sandboxes those were. */
unsigned record_collect_garbage(const struct places *places);

/* For the keeper: picks an id, and returns its empty record, locked. */
int record_claim(int folder_fd, struct sandbox_id *id);

/* The same for the id of a paused sandbox. -EWOULDBLOCK if another has it. */
int record_claim_again(int folder_fd, const struct sandbox_id *id);

/* Puts `text` in the place of the record that `*fd` holds, which no reader sees half done. */
int record_replace(int folder_fd, const struct sandbox_id *id, int *fd, const struct bytes *text);

/* Leaves the files of a paused sandbox. */
void record_remove(int folder_fd, const struct sandbox_id *id);

/* Valid while `folder_fd` is open. It is short however long the folder's own path is. */
struct sockaddr_un record_socket_address(int folder_fd, const struct sandbox_id *id);

#define PAUSED_EXTENSION "paused"
#define PAUSING_EXTENSION "pausing"
#define PAUSED_RECORD_FILE "record.json"

struct record_file_name {
    char text[40];
};

/* ID.EXTENSION */
struct record_file_name record_file_name(const struct sandbox_id *id, const char *extension);

/* Fills in the record of the paused sandbox `record->id`, whether or not it has a keeper. */
int record_read_paused(struct record *record, int folder_fd);
