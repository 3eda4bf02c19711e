# Tests of whole commands: tests/host runs on this machine, and tests/vm in the rig.
# A part whose tests need a program of their own adds it to TEST_PROGRAMS.

PYTEST := env -u PYTHONDONTWRITEBYTECODE MAYFLY_BUILD=$(BUILD) PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
	/usr/bin/python3 -m pytest
PYTEST_FLAGS ?=
RIGS ?= 2
TEST_IMAGES ?= node gcc dev data

CHECKS += check-host

.PHONY: check-host check-vm test-programs test-images
.SECONDEXPANSION:
test-programs: $$(TEST_PROGRAMS)

# These tests mostly wait, so two runs share them.
check-host: all test-programs
	tests/support/in-parallel host 2 $(BUILD)/tests/host-claims $(PYTEST) $(CURDIR)/tests/host $(PYTEST_FLAGS)

# A rig cannot build an image on its first use. Planning a job does, and runs nothing.
test-images: all
ifdef CROSS
test-images: $(TEST_IMAGES:%=$(LIB)/images/%/image.json)
else
	@for image in $(TEST_IMAGES); do XDG_CONFIG_HOME=/nonexistent \
		$(BIN)/mayfly policy check --image $$image --lang sh -c '' >/dev/null || exit; done
endif

IN_RIGS = $(if $(CROSS),env -u MAYFLY_ARCH MAYFLY_RIG_ARCH=$(ARCH)) \
	tests/support/in-parallel rig $(RIGS) $(BUILD)/tests/claims $(PYTEST) $(CURDIR)/tests/vm

check-vm: all test-programs test-images
	$(IN_RIGS) --durations=25 $(PYTEST_FLAGS)

# The shared suite at the levels that need no rig. gVisor is slow, so it runs only the core: the
# files that test a security promise, and those that show that a job works at all.
GVISOR_CORE := (test_guest.py or test_limits.py or test_network.py or test_sandboxes.py or \
	test_streams.py or test_files.py or test_verdicts.py or test_sandbox_files.py or \
	test_processes.py or test_mounts.py) and not too_many_files
CHECKS += check-levels

.PHONY: check-levels
check-levels: all
	$(PYTEST) tests/vm --isolation container $(PYTEST_FLAGS)
	$(PYTEST) tests/vm --isolation gvisor -k "$(GVISOR_CORE)" $(PYTEST_FLAGS)

# What the checks above leave out. `make -k test-slow` goes on after a part has failed.
SLOW_PARTS := $(addprefix test-slow-,host container gvisor vm)

.PHONY: test-slow $(SLOW_PARTS)
test-slow: $(SLOW_PARTS)
$(SLOW_PARTS): all test-programs test-images

test-slow-host:
	$(PYTEST) tests/host -m slow $(PYTEST_FLAGS)

test-slow-container:
	$(PYTEST) tests/vm --isolation container -m slow $(PYTEST_FLAGS)

test-slow-gvisor:
	$(PYTEST) tests/vm --isolation gvisor -k "not ($(GVISOR_CORE))" $(PYTEST_FLAGS)

test-slow-vm:
	$(IN_RIGS) -m slow $(PYTEST_FLAGS)

HOSTILE := $(BUILD)/tests/hostile_agent
TEST_PROGRAMS += $(HOSTILE)/initrd.cpio

$(HOSTILE)/init: $(call objects,$(wildcard tests/support/hostile_agent/*.c) \
		guest/protocol/channel.c vmm/base/io.c)
	$(call link,$(STATIC_LINK) -s)

$(HOSTILE)/initrd.cpio: $(HOSTILE)/init
	@echo init | cpio --quiet -o -H newc -R 0:0 -D $(@D) >$@

TEST_PROGRAMS += $(BUILD)/tests/without-io-uring

$(BUILD)/tests/without-io-uring: $(call objects,tests/support/without_io_uring.c)
	$(call link,$(HARDENED_LINK) -lseccomp)

# Installing its package would start a registry for the whole network.
TEST_PROGRAMS += $(BUILD)/tests/docker-registry

$(BUILD)/tests/docker-registry: rootfs/release
	@files=$$($(call from_debian,registry,docker-registry)) && \
		install -D "$$files/usr/bin/docker-registry" $@

TEST_PROGRAMS += $(BUILD)/tests/list-routes

$(BUILD)/tests/list-routes: $(call objects,tests/support/list_routes.c) $(BUILD)/obj/libmayfly.a
	$(call link,$(HARDENED_LINK) -larchive -lmicrohttpd -lsqlite3 $(MAYFLY_LIBRARIES))

include tests/support/calls/calls.mk

# Fetched here, so that no test's time is spent on it.
TEST_PROGRAMS += console-tools

.PHONY: console-tools
console-tools:
	@tests/console/with-tools true

# Links into the cache, whose entries may go at any time. Without them E2B's tests are skipped.
TEST_PROGRAMS += $(if $(CROSS),,e2b-clients)

.PHONY: e2b-clients
e2b-clients:
	@rm -rf $(BUILD)/tests/e2b && mkdir -p $(BUILD)/tests/e2b
	@! tests/support/from-conda --possible || { \
		bin=$$(tests/support/from-conda node nodejs=22) && \
		packages=$$(tests/support/from-npm e2b-client tests/support/e2b_client/package.json) && \
		ln -s "$$bin/node" "$$packages/node_modules" $(BUILD)/tests/e2b; }
