/* The files of a paused sandbox: the folder ID.paused, which appears and goes whole. Every later
 * release must resume what this one writes. docs/sandboxes.md describes the files.
 *
 * The caller holds the sandbox's claim (see record_claim). Failures are negative errnos. */
#pragma once

#include "mayfly/isolation/isolation.h"
#include "mayfly/network/credentials.h"
#include "mayfly/sandbox/record.h"

/* Fails with the reason if such a sandbox cannot be paused. It needs no claim. */
int paused_check(const struct isolation *level, const struct credentials *credentials,
                 struct error *error);

/* Returns the empty file for the state. paused_commit or paused_abandon follows. */
int paused_begin(int folder_fd, const struct sandbox_id *id);

/* Once this returns 0, not even a loss of power loses the sandbox. */
int paused_commit(int folder_fd, const struct record *record, const struct frozen *frozen);
void paused_abandon(int folder_fd, const struct sandbox_id *id);

int paused_open(int folder_fd, const struct record *record, struct frozen *frozen);

/* For a sandbox that has resumed or is removed: it is no longer paused. What a later pause can use
 * again stays until record_remove. */
int paused_retire(int folder_fd, const struct sandbox_id *id);

/* Claims a paused sandbox, and removes it. -EWOULDBLOCK if it has a keeper. */
int paused_remove(const struct places *places, const struct sandbox_id *id, struct error *error);
