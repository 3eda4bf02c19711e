# The agent, the warm runners that it carries, and the initramfs that it boots from.

JOB_FILTER := $(BUILD)/generated/job_filter.c
AGENT_SOURCES := $(wildcard guest/init/*.c) $(wildcard guest/protocol/*.c) $(JOB_FILTER) $(BASE_SOURCES)
RUNNERS := $(BUILD)/runners/python.so $(BUILD)/runners/node.so
runner_objects = $(patsubst %.c,$(BUILD)/runners/%.o,$(wildcard guest/runners/$(1)/*.c) \
	guest/runners/request.c vmm/base/io.c)

PROGRAMS += $(LIB)/mayfly-init $(LIB)/initrd.cpio

$(LIB)/mayfly-init: $(call objects,$(AGENT_SOURCES))
	$(call link,$(STATIC_LINK))

$(BUILD)/generated/compile-job-filter: $(call objects,guest/filter/compile.c)
	$(call link,-lseccomp)

$(JOB_FILTER): $(BUILD)/generated/compile-job-filter
	@echo "  BPF     $@"
	@$(RUN_BUILT) $< > $@

$(BUILD)/obj/guest/init/kept_source.o: $(wildcard guest/runners/kept/*.py)
$(BUILD)/obj/guest/init/runner_kinds.o: $(RUNNERS) guest/runners/node/preload.cjs
$(BUILD)/obj/guest/init/runner_kinds.o: private ALL_CFLAGS += -Wa,-I$(BUILD)/runners

# They name no library, and so take their symbols from whichever libc and interpreter an image has.
$(BUILD)/runners/python.so: $(call runner_objects,python)
$(BUILD)/runners/node.so: $(call runner_objects,node)
$(RUNNERS):
	$(call link,-shared -nostdlib -s $(HARDENED_LINK))

$(BUILD)/runners/guest/runners/python/interpreter.o: guest/runners/python/support.py
$(BUILD)/runners/guest/runners/python/preimport.o: guest/runners/python/preimport.py

# A newer glibc's headers would rename functions to ones that the images' glibc lacks.
$(BUILD)/runners/%.o: %.c $(SYSROOT)
	@mkdir -p $(@D)
	@echo "  CC      $< (runner)"
	@$(CC) $(ALL_CFLAGS) --sysroot=$(SYSROOT) -fPIC -fvisibility=hidden -MMD -MP -c -o $@ $<

$(LIB)/initrd.cpio: $(LIB)/mayfly-init guest/init/pack-initrd
	@echo "  PACK    $@"
	@guest/init/pack-initrd $< $@
