# Each part of the tree has a module.mk. It adds its products to PROGRAMS (compiled) or ASSETS
# (kernel, images, scripts), and its test targets to CHECKS.
#
# $(BUILD) is laid out like an installation: programs in bin/, all else in lib/mayfly/.

# `make ARCH=aarch64` cross-builds. Scripts learn of that from MAYFLY_ARCH.
ARCH := $(shell uname -m)
ifneq ($(ARCH),$(shell uname -m))
CROSS := $(ARCH)-linux-gnu-
CC := $(CROSS)gcc
AR := $(CROSS)ar
export MAYFLY_ARCH := $(ARCH)
export STRIP := $(CROSS)strip
endif

BUILD ?= build$(if $(CROSS),-$(ARCH))
BIN := $(BUILD)/bin
LIB := $(BUILD)/lib/mayfly

ARCH_FOLDER := vmm/arch/$(ARCH)
ifeq ($(wildcard $(ARCH_FOLDER)/arch_host.h),)
$(error Mayfly has not been ported to $(ARCH))
endif

WARNINGS := -Wall -Wextra $(shell tools/werror $(CC)) -Wshadow -Wformat=2 -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wno-format-truncation
CFLAGS_x86_64 := -fcf-protection
CFLAGS_aarch64 := -mbranch-protection=standard -fsigned-char
# Ubuntu's compiler sets a level of its own.
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
	-fstack-clash-protection -fPIE $(CFLAGS_$(ARCH))
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -Itools -iquote $(ARCH_FOLDER)
CFLAGS ?= -O2 -g
ALL_CFLAGS = $(LANGUAGE) $(WARNINGS) $(HARDENING) -ffunction-sections -fdata-sections $(CFLAGS)
HARDENED_LINK := -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections
# Programs on a job's path are static: loading shared libraries would cost more than the job.
STATIC_LINK := -static-pie $(HARDENED_LINK)

# $(call objects,SOURCES)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
BASE_SOURCES := $(wildcard vmm/base/*.c)

# $(call link,FLAGS AND LIBRARIES) links a rule's objects.
define link
@mkdir -p $(@D)
@echo "  LINK    $@"
@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(1)
endef

# $(call from_debian,NAME,PACKAGES) is a command that prints a folder of the cache. That holds the
# packages' files, as the release in rootfs/release has them. source_from_debian is for packages
# that are the same on every architecture, which a cross-build need not fetch again.
source_from_debian = tools/cached $(1) --source rootfs/release --text $(2) -- rootfs/debian unpack $(2)
from_debian = $(call source_from_debian,$(1)$(if $(CROSS),-$(ARCH)),$(2))

# Headers and libraries that must not vary with the host. Rules that use them depend on this folder.
# In a cross-build it has every library, and what is built to run during the build runs in QEMU.
SYSROOT := $(BUILD)/sysroot
ifdef CROSS
CC += --sysroot=$(SYSROOT)
RUN_BUILT = $$(tools/emulator) -L $(SYSROOT)
# The last has the file server, for `make dist`.
SYSROOT_PACKAGES := $(shell tools/setup --libraries) qemu-system-common
FETCH_SYSROOT := tools/cached sysroot-$(ARCH) --source rootfs/release --text $(SYSROOT_PACKAGES) -- \
	rootfs/debian tree $(SYSROOT_PACKAGES)
else
FETCH_SYSROOT := $(call from_debian,sysroot,libc6-dev linux-libc-dev libelf-dev)
endif

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
PROGRAMS :=
ASSETS :=
CHECKS :=
include $(wildcard */module.mk tools/*/module.mk tests/*/module.mk)

.PHONY: all programs cross-programs demo test check clean
all: programs $(ASSETS)
programs: $(PROGRAMS)

# Only to see that they compile, so without the time that optimizing takes.
cross-programs:
	@$(MAKE) --no-print-directory ARCH=aarch64 BUILD=$(BUILD)/tests/aarch64 CFLAGS=-Og programs

demo:
	@tools/setup
	@$(MAKE) --no-print-directory -j$$(nproc) all
	$(BIN)/mayfly --emulate run docs/examples/hello.py

test:
	@tools/setup --dev
	@$(MAKE) --no-print-directory -j$$(nproc) all rig
	@$(MAKE) --no-print-directory check

# The microVM tests use two cores by themselves, and the others one each.
check: check-vm
	@$(MAKE) --no-print-directory -j2 --output-sync=target $(CHECKS)

clean:
	rm -rf $(BUILD)

$(SYSROOT): rootfs/release
	@files=$$($(FETCH_SYSROOT)) && \
		rm -rf $@ $@.partial && mkdir -p $(@D) && cp -r "$$files" $@.partial && mv $@.partial $@
	@echo "  COPY    $@"

$(BUILD)/obj/%.o: %.c | $(if $(CROSS),$(SYSROOT))
	@mkdir -p $(@D)
	@echo "  CC      $<"
	@$(CC) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

-include $(shell find $(BUILD) -name '*.d' -type f -not -path '$(LIB)/*' \
	-not -path '$(BUILD)/tests/*' 2>/dev/null)
