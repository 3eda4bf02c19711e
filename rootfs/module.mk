IMAGE_NAMES := $(basename $(notdir $(wildcard rootfs/*.recipe)))
IMAGE_SCRIPTS := rootfs/build rootfs/base.sh rootfs/packages.sh rootfs/parts.sh rootfs/release
# Installed so that mayfly can build an image on its first use.
INSTALLED_ROOTFS := $(addprefix $(LIB)/,$(IMAGE_SCRIPTS) rootfs/debian rootfs/provide \
	$(IMAGE_NAMES:%=rootfs/%.recipe))
# `mayfly image build` runs these.
INSTALLED_ROOTFS += $(addprefix $(LIB)/,rootfs/extend $(wildcard rootfs/extend.d/*.py rootfs/extend.d/*.sh))

ASSETS += $(LIB)/images/python/image.json $(INSTALLED_ROOTFS) $(LIB)/rootfs/cached

.PHONY: images
images: $(IMAGE_NAMES:%=$(LIB)/images/%/image.json)

# image.json comes last: where it exists, the image is whole.
$(LIB)/images/%/image.json: rootfs/%.recipe $(IMAGE_SCRIPTS)
	@built=$$(tools/cached image-$* --source $^ --text $(ARCH) -- rootfs/build $*) && \
		rm -f $@ && install -D -m 644 -t $(@D) \
		"$$built/rootfs.tar" "$$built/rootfs.erofs" "$$built/image.json"
	@echo "  COPY    $(@D)"

$(INSTALLED_ROOTFS): $(LIB)/%: %
	@install -D -m $$(test -x $< && echo 755 || echo 644) $< $@

$(LIB)/rootfs/cached: tools/cached
	@install -D -m 755 $< $@

# What mayfly-runtime's VMs boot from.
ASSETS += $(LIB)/runtime/image.json

$(LIB)/runtime/image.json: rootfs/runtime tools/needed-libraries rootfs/rehearsal.json rootfs/release
	@built=$$(tools/cached runtime --source $^ --text $(ARCH) -- rootfs/runtime) && \
		rm -rf $(@D) && mkdir -p $(@D) && cp -r "$$built/licences" "$$built/rootfs.erofs" $(@D) && \
		install -m 644 "$$built/image.json" $@
	@echo "  COPY    $(@D)"
