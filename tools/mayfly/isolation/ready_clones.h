/* The microVM level's side of the pool in ready.h. */
#pragma once

#include "mayfly/isolation/machine.h"

/* What one more clone of a template takes. */
struct clone_config;

/* Returns NULL if the spec's job has no use for a pool, or the config cannot be kept. */
struct clone_config *clone_config_make(const struct sandbox_spec *spec, int template_fd);

/* Fills `machine` with a living clone of the config's very template file, if one is waiting. */
bool ready_take(const struct clone_config *config, struct vm_instance *machine);

/* Kills `used` at once, and takes it and the config over. */
void ready_replace(struct clone_config *config, const struct vm_instance *used);

void clone_config_free(struct clone_config *config);
