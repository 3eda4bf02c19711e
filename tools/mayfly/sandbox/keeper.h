/* The process that owns one lasting sandbox. If it dies, so does the sandbox. */
#pragma once

#include "mayfly/agent/link.h"
#include "mayfly/isolation/isolation.h"
#include "mayfly/sandbox/cpu_budget.h"
#include "mayfly/sandbox/lasting_network.h"
#include "mayfly/sandbox/wire.h"

struct keeper {
    struct places places;
    struct record record;
    struct image image;
    struct sandbox_spec spec;
    struct sandbox sandbox;
    struct sandbox_meter template_meter;
    struct link link;         /* stays open, since its end is how the sandbox's is noticed */
    struct network *network;  /* or NULL */
    int64_t network_retry_ns; /* when it may next be tried, after a failure */
    struct credentials credentials;
    struct cpu_budget budget;
    struct result result;
    int folder;
    int record_fd;
    int listener;
    int owner; /* a pidfd of the process that the sandbox ends with, or -1 */

    bool has_resumed;
    /* Until a resumed sandbox is first used, it goes back to these if its keeper is killed. */
    bool has_paused_files;
    bool keeps_paused_files; /* when the keeper ends */
};

/* Starts the sandbox that the creator asks for, and gives it up if the creator hangs up first.
 * Fails through `result`. keeper_end follows either way. */
int keeper_start(struct keeper *keeper, int creator);

/* Opens `link` anew, and has the agent bound the sandbox as a whole. */
int keeper_hold(struct keeper *keeper, int cancel_fd, int64_t timeout_ns);

/* Shows the record as it is now to everyone else. */
int keeper_write_record(struct keeper *keeper, struct error *error);

/* Opens the network that the record describes, and puts the ports that it got there. */
int keeper_open_network(struct keeper *keeper, int cancel_fd, int64_t timeout_ns,
                        struct result *result);

/* These answer WIRE_TRAFFIC, WIRE_CREDENTIALS, WIRE_PORT and WIRE_DIAL. */
void keeper_answer_traffic(struct keeper *keeper, int client);
void keeper_answer_credentials(struct keeper *keeper, int client);
void keeper_answer_port(struct keeper *keeper, int client, const char *text);
void keeper_answer_dial(struct keeper *keeper, int client, const char *text);

/* Has the agent write out its disk, as it must before the sandbox is frozen. Fails through
 * `result`.
 */
int keeper_sync(struct keeper *keeper);

/* Saves the sandbox as paused, and leaves it stopped. `age_ns` is as record_age_ns gives. If this
 * fails, through `result`, the sandbox runs on. */
int keeper_pause(struct keeper *keeper, int64_t age_ns, struct result *result);

/* For when a resumed sandbox is used. */
void keeper_retire_paused_files(struct keeper *keeper);

/* Serves requests until the sandbox is to end, or `stop_fd` is readable. Then calls keeper_end. */
void keeper_serve(struct keeper *keeper, int stop_fd);

/* Destroys the sandbox and removes its files. */
void keeper_end(struct keeper *keeper);
