# The rig, laid out in $(LIB) as it is in tools/, with its boot files in place of their sources.
RIG_SCRIPTS := $(patsubst tools/%,$(LIB)/%,tools/rig $(wildcard tools/rig.d/*.py))
RIG_BOOT_FILES := $(LIB)/rig.d/vmlinux $(LIB)/rig.d/initramfs

ASSETS += $(RIG_SCRIPTS) $(RIG_BOOT_FILES)

.PHONY: rig lint c-flags
rig: $(RIG_SCRIPTS) $(RIG_BOOT_FILES)

$(RIG_SCRIPTS): $(LIB)/%: tools/%
	@install -D -m $(if $(filter %.py,$@),644,755) $< $@

$(RIG_BOOT_FILES) &: $(addprefix tools/rig.d/,build fetch-kernel pack-initramfs) \
		$(wildcard tools/rig.d/*.[ch] tools/rig.d/kmod/*.c)
	@built=$$(tools/rig.d/build) && \
		echo "$$built" | xargs -d '\n' install -D -m 644 -t $(LIB)/rig.d
	@echo "  COPY    $(RIG_BOOT_FILES)"

lint:
	@tools/lint

c-flags:
	@echo $(LANGUAGE)
