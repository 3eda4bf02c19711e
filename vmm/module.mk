# mayfly-vmm, the monitor.

-include vmm/jail/sources.mk vmm/api/sources.mk

VMM_SOURCES := $(wildcard vmm/*.c $(addsuffix /*.c,vmm/common vmm/devices vmm/arch \
	$(ARCH_FOLDER) vmm/core)) vmm/api/tap.c
PROGRAMS += $(BIN)/mayfly-vmm

# libelf is the pinned release's, because Debian 13's static one lacks some of its own functions.
$(BIN)/mayfly-vmm: $(call objects,$(VMM_SOURCES) $(JAIL_SOURCES) $(BASE_SOURCES)) $(SYSROOT)
	$(call link,$(STATIC_LINK) -pthread $(SYSROOT)/usr/lib/$(ARCH)-linux-gnu/libelf.a -lz -lfdt -luring)
