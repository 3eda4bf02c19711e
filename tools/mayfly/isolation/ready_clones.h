/* The microVM level's side of the pool in ready.h. A job makes these calls in this order. */
#pragma once

#include "mayfly/isolation/machine.h"

/* What one more clone of a template takes. */
struct clone_config;

/* Returns NULL if the spec's job has no use for a pool, or the config cannot be kept. The clones
 * that it orders get `page_list`, though it takes one with any. */
struct clone_config *clone_config_make(const struct sandbox_spec *spec, int template_fd,
                                       unsigned page_list);

/* Fills `machine` with a living clone of the config's very template file, if one is waiting. */
bool ready_take(struct clone_config *config, struct vm_instance *machine);

/* The job has its machine: orders clones for those that wait behind it. */
void ready_look_ahead(struct clone_config *config, uint64_t jobs_waiting);

/* The job is over: orders clones for those that may yet arrive. */
void ready_replace(struct clone_config *config);

void clone_config_free(struct clone_config *config);
