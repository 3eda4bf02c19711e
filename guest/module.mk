# The agent, the warm runner that it carries, and the initramfs that it boots from.

JOB_FILTER := $(BUILD)/generated/job_filter.c
AGENT_SOURCES := $(wildcard guest/init/*.c) $(wildcard guest/protocol/*.c) $(JOB_FILTER) $(BASE_SOURCES)
PYTHON_RUNNER_SOURCES := $(wildcard guest/runners/python/*.c) vmm/base/io.c
PYTHON_RUNNER := $(BUILD)/runners/python.so

PROGRAMS += $(LIB)/mayfly-init $(LIB)/initrd.cpio

$(LIB)/mayfly-init: $(call objects,$(AGENT_SOURCES))
	$(call link,$(STATIC_LINK))

$(BUILD)/generated/compile-job-filter: $(call objects,guest/filter/compile.c)
	$(call link,-lseccomp)

$(JOB_FILTER): $(BUILD)/generated/compile-job-filter
	@echo "  BPF     $@"
	@$< > $@

$(BUILD)/obj/guest/init/kept_source.o: $(wildcard guest/runners/kept/*.py)
$(BUILD)/obj/guest/init/runner.o: $(PYTHON_RUNNER)
$(BUILD)/obj/guest/init/runner.o: private ALL_CFLAGS += -Wa,-I$(dir $(PYTHON_RUNNER))

# It names no library, and so takes its symbols from whichever libc and Python an image has.
$(PYTHON_RUNNER): $(PYTHON_RUNNER_SOURCES:%.c=$(BUILD)/runners/%.o)
	$(call link,-shared -nostdlib -s $(HARDENED_LINK))

$(BUILD)/runners/guest/runners/python/interpreter.o: guest/runners/python/support.py

# A newer glibc's headers would rename functions to ones that the images' glibc lacks.
$(BUILD)/runners/%.o: %.c $(SYSROOT)
	@mkdir -p $(@D)
	@echo "  CC      $< (runner)"
	@$(CC) $(ALL_CFLAGS) --sysroot=$(SYSROOT) -fPIC -fvisibility=hidden -MMD -MP -c -o $@ $<

$(LIB)/initrd.cpio: $(LIB)/mayfly-init guest/init/pack-initrd
	@echo "  PACK    $@"
	@guest/init/pack-initrd $< $@
