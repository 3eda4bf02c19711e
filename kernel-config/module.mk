KERNEL_PACKAGE := linux-source-6.12
DEBIAN_KERNEL_SOURCE = \
	$$($(call source_from_debian,linux-source,$(KERNEL_PACKAGE)))/usr/src/$(KERNEL_PACKAGE).tar.xz
KERNEL_INPUTS := kernel-config/build $(wildcard kernel-config/*.config kernel-config/*.patch) \
	kernel-config/machines/$(ARCH).config

ASSETS += $(LIB)/vmlinux

.PHONY: kernel
kernel: $(LIB)/vmlinux

$(LIB)/vmlinux: $(KERNEL_INPUTS) $(or $(MAYFLY_KERNEL_SOURCE),rootfs/release)
	@source=$(or $(MAYFLY_KERNEL_SOURCE),$(DEBIAN_KERNEL_SOURCE)) && \
		built=$$(MAYFLY_KERNEL_SOURCE=$$source tools/cached kernel --source $(KERNEL_INPUTS) \
		--file "$$source" -- kernel-config/build) && install -D -m 644 "$$built/vmlinux" $@
	@echo "  COPY    $@"
