BENCH_FLAGS ?=
PROFILE_FLAGS ?=

.PHONY: bench
# MAYFLY_RIG_CLOCK=real measures with the host's clock and the host's files instead.
# The rig caches names only outside the current folder. Starting it from a folder of its own gives
# Mayfly's files the same treatment as those of the programs that it is compared with.
bench: all e2b-clients engines
	@mkdir -p $(BUILD)/bench
	cd $(BUILD)/bench && MAYFLY_RIG_CLOCK=$${MAYFLY_RIG_CLOCK:-counted} \
		$(CURDIR)/tools/rig $(CURDIR)/tools/bench --build .. \
		--part rig --json results.json --chart chart.svg $(BENCH_FLAGS)
	cd $(BUILD)/bench && $(CURDIR)/tools/bench --build .. \
		--part host --json results-host.json $(BENCH_FLAGS)

.PHONY: profile
profile: all
	@mkdir -p $(BUILD)/bench
	cd $(BUILD)/bench && $(CURDIR)/tools/rig $(CURDIR)/tools/profile --build .. $(PROFILE_FLAGS)

NUMPY_IMAGE := $(BUILD)/bench/numpy/images/default/numpy

BUILT_IN_IMAGES := $(BUILD)/bench/gcc/image.json $(BUILD)/bench/node/image.json

.PHONY: bench-images
bench bench-images: $(NUMPY_IMAGE) $(BUILT_IN_IMAGES) $(BUILD)/bench/node-files

$(BUILT_IN_IMAGES): $(BUILD)/bench/%/image.json: rootfs/%.recipe $(IMAGE_SCRIPTS)
	@built=$$(tools/cached image-$* --source $^ --text $(ARCH) -- rootfs/build $*) && \
		install -D -m 644 -t $(@D) "$$built/rootfs.erofs" "$$built/image.json"

# Without npm's thousands of files, which the rig would have to copy. Node itself loads the rest.
$(BUILD)/bench/node-files: $(BUILD)/bench/node/image.json
	@rm -rf $@ && fsck.erofs --extract=$@ $(<D)/rootfs.erofs
	@find $@/usr/share $@/usr/share/nodejs -mindepth 1 -maxdepth 1 ! -name nodejs ! -name 'acorn*' \
		! -name cjs-module-lexer ! -name undici -exec rm -rf {} +
	@rm -rf $@/usr/lib/python* && touch $@

$(NUMPY_IMAGE): | all
	MAYFLY_HOME=$(BUILD)/bench/numpy $(BIN)/mayfly image build numpy --apt python3-numpy --preload numpy
