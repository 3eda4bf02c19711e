# libseccomp runs at build time: the monitor holds only the BPF that it produced.
JAIL_FILTERS := $(BUILD)/generated/seccomp_filters.c
JAIL_COMPILER := $(BUILD)/generated/compile-filters
JAIL_SOURCES := vmm/jail/jail.c vmm/jail/isolation.c vmm/jail/filter.c $(JAIL_FILTERS)

$(JAIL_COMPILER): $(call objects,vmm/jail/compile_filters.c vmm/jail/allowlist.c)
	$(call link,-lseccomp)

$(JAIL_FILTERS): $(JAIL_COMPILER)
	@echo "  BPF     $@"
	@$(RUN_BUILT) $< > $@
