/* The files in one snapshot's folder. Only snapshot_store.c needs this. */
#pragma once

#include "mayfly/sandbox/frozen_files.h"
#include "mayfly/sandbox/setup.h"

/* Puts the other parts beside the state, then the manifest, and makes all of it durable. */
int manifest_write(int folder_fd, const char *sandbox, const struct setup *setup,
                   const struct frozen *frozen, struct error *error);

/* The messages of these two follow "snapshot 'NAME' ". */
int manifest_read(int folder_fd, const char *tenant, json_t **manifest, struct error *error);
int manifest_open_parts(int folder_fd, const json_t *manifest, struct frozen *frozen,
                        struct error *error);

/* The room that the parts take on the disk, those that are shared included. */
uint64_t manifest_stored_bytes(int folder_fd);
