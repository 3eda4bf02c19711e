/* The folder of lasting sandboxes. Each has ID.json, which its keeper holds locked for as long as
 * it lives, and ID.socket. Whoever comes across the files of a dead keeper removes them. */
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

/* When a sandbox ends by itself. In a request, 0 means that the user did not say. */
struct timeouts {
    int64_t idle_ns;
    int64_t lifetime_ns;
    bool ends_with_creator; /* however that process ends. It is not recorded, nor given to forks */
};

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
    int64_t created_ns; /* on the wall clock */
    int keeper_pid;
};

/* NULL, with the reason, if a setting cannot be kept. */
json_t *record_to_json(const struct record *record, struct error *error);
int record_from_json(struct record *record, const json_t *object);
void record_free(struct record *record);

/* -ENOENT unless the sandbox lives and is this tenant's. A NULL tenant is any. */
int record_find(struct record *record, const struct places *places, const char *tenant,
                const char *id, struct error *error);

/* Parses nothing, so it is quick. False if that cannot be told. For a sandbox that lives,
 * `edition` gets a number that changes whenever its record does. */
bool record_has_ended(const struct places *places, const char *id, uint64_t *edition);

/* Whether a name in the folder is that of a record. */
bool record_parse_name(const char *name, struct sandbox_id *id);

/* Calls `visit` with each record that record_find would give, until it fails. */
int record_each(const struct places *places, const char *tenant,
                int (*visit)(const struct record *record, void *context), void *context,
                struct error *error);

/* Removes the files of dead keepers, and returns how many sandboxes those were. */
unsigned record_collect_garbage(const struct places *places);

/* For the keeper: picks an id, and returns its empty record, locked. */
int record_claim(int folder_fd, struct sandbox_id *id);

/* Puts `text` in the place of the record that `*fd` holds, which no reader sees half done. */
int record_replace(int folder_fd, const struct sandbox_id *id, int *fd, const struct bytes *text);

void record_remove(int folder_fd, const struct sandbox_id *id);

/* Valid while `folder_fd` is open. It is short however long the folder's own path is. */
struct sockaddr_un record_socket_address(int folder_fd, const struct sandbox_id *id);
