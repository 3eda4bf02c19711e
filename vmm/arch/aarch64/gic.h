/* The interrupt controller: KVM's GICv3, with no ITS. */
#pragma once

#include "vmm/arch/vm.h"

/* Once all vCPUs exist. */
int gic_create(struct vm *vm, struct error *error);

/* Under the rules of arch_save and arch_restore. */
int gic_save(const struct vm *vm, struct state_writer *writer, struct error *error);
int gic_restore(const struct vm *vm, struct state_reader *reader, struct error *error);
