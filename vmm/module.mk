# mayfly-vmm, the monitor.

-include vmm/jail/sources.mk vmm/api/sources.mk

VMM_SOURCES := $(wildcard vmm/*.c $(addsuffix /*.c,vmm/common vmm/devices vmm/arch \
	$(ARCH_FOLDER) vmm/core))
PROGRAMS += $(BIN)/mayfly-vmm

$(BIN)/mayfly-vmm: $(call objects,$(VMM_SOURCES) $(JAIL_SOURCES) $(BASE_SOURCES))
	$(call link,$(STATIC_LINK) -pthread -lelf -lz -lfdt -luring)
