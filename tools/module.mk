# The rig, laid out in $(LIB) as it is in tools/, with its boot files in place of their sources.
RIG_SCRIPTS := $(patsubst tools/%,$(LIB)/%,tools/rig tools/rig.d/kvm-works $(wildcard tools/rig.d/*.py))
RIG_BOOT_FILES := $(addprefix $(LIB)/rig.d/,vmlinux initramfs qemu/ld.so)

# Where KVM works, and in a cross-build, only `make rig` and the targets that depend on it fetch and build the machine.
ASSETS += $(RIG_SCRIPTS) $(if $(CROSS),,$(shell tools/rig.d/kvm-works || echo $(RIG_BOOT_FILES)))

.PHONY: rig lint c-flags
rig: $(RIG_SCRIPTS) $(RIG_BOOT_FILES)
check-host deb: rig

$(RIG_SCRIPTS): $(LIB)/%: tools/%
	@install -D -m $(if $(filter %.py,$@),644,755) $< $@

$(RIG_BOOT_FILES) &: $(addprefix tools/rig.d/,build fetch-kernel fetch-qemu pack-initramfs) \
		tools/needed-libraries rootfs/release $(wildcard tools/rig.d/*.[ch] tools/rig.d/kmod/*.c)
	@built=$$(env -u MAYFLY_RIG_ARCH tools/rig.d/build) && \
		echo "$$built" | head -n 2 | xargs -d '\n' install -D -m 644 -t $(LIB)/rig.d && \
		rm -rf $(LIB)/rig.d/qemu && cp -r "$$(echo "$$built" | tail -n 1)" $(LIB)/rig.d/qemu
	@echo "  COPY    $(RIG_BOOT_FILES)"

ASSETS += $(LIB)/apparmor
$(LIB)/apparmor: tools/apparmor
	@install -D -m 755 $< $@

lint:
	@tools/lint

c-flags:
	@echo $(LANGUAGE)
