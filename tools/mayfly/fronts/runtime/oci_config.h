/* Reading what an engine sends: a bundle's config.json, or the "process" of one. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "vmm/base/error.h"

/* Returns the file's object, or NULL. A number of 2^63 or more, which jansson cannot hold, is read
 * as the negative one with the same bits. crun takes that for the original. */
json_t *oci_read(const char *path, struct error *error);

/* The value at a path of keys with dots between them, or NULL. */
json_t *oci_find(const json_t *config, const char *path);

/* The same for a string, and for an integer, which is 0 if it is missing. */
const char *oci_text(const json_t *config, const char *path);
json_int_t oci_number(const json_t *config, const char *path);

/* The entry of "linux.namespaces" of that type, or NULL. */
json_t *oci_namespace(const json_t *config, const char *type);

/* About an entry of "mounts". */
bool oci_has_option(const json_t *mount, const char *option);
bool oci_is_bind(const json_t *mount);

/* Whether it binds something of the host's that the guest has an equal of. */
bool oci_binds_shared_memory(const json_t *mount);
bool oci_binds_null(const json_t *mount);

/* Whether the file server is to serve it. */
bool oci_is_shared(const json_t *mount);
