/* The network of a lasting sandbox, which belongs to its keeper and is shared by its jobs: its part
 * of the record, and the calls to the keeper. */
#pragma once

#include "mayfly/job/job.h"
#include "mayfly/network/network.h"
#include "mayfly/sandbox/record.h"

/* Adds the keys that users see to an object. */
int lasting_network_describe(const struct record *record, json_t *object);

/* Adds those and the others to a record's object, and reads them back. */
int lasting_network_write(const struct record *record, json_t *object);
int lasting_network_read(struct record *record, const json_t *object);

static inline bool lasting_has_network(const struct record *record)
{
    return record->allow.count > 0 || record->published.count > 0 ||
           record->private_ports.count > 0;
}

/* Whether the port is open already. A host's port of 0 matches any, and is filled in. */
bool lasting_find_port(const struct record *record, struct published_port *port, bool is_private);

/* Refuses a job that asks for another network than its sandbox's. */
int lasting_network_check(const struct record *record, const struct job *job, struct error *error);

/* All that has gone through so far, for the caller to free, or NULL if the sandbox has ended. */
struct traffic *lasting_network_ask(const struct places *places, const struct record *record,
                                    int cancel_fd);

/* The calls below fail through `result`. This one is for a fork. */
int lasting_network_credentials(const struct places *places, const struct record *record,
                                int cancel_fd, struct credentials *credentials,
                                struct result *result);

/* The text of WIRE_PORT. */
struct port_request {
    struct published_port port;
    bool is_private;
    struct network_caps caps; /* for a sandbox that has no network yet */
};

int port_request_parse(struct port_request *request, const char *text);

/* Opens the port unless it is open, and returns the host's port, which is 0 for a private one. */
int lasting_network_open_port(const struct places *places, const struct record *record,
                              const struct port_request *request, int cancel_fd,
                              struct result *result);

/* As network_connect, for a private port. */
int lasting_network_dial(const struct places *places, const struct record *record, uint16_t port,
                         int cancel_fd, struct result *result);
