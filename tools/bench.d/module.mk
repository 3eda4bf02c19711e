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

GCC_IMAGE := $(BUILD)/bench/gcc/image.json

.PHONY: bench-images
bench bench-images: $(NUMPY_IMAGE) $(GCC_IMAGE)

$(GCC_IMAGE): rootfs/gcc.recipe $(IMAGE_SCRIPTS)
	@built=$$(tools/cached image-gcc --source $^ -- rootfs/build gcc) && \
		install -D -m 644 -t $(@D) "$$built/rootfs.erofs" "$$built/image.json"

$(NUMPY_IMAGE): | all
	MAYFLY_HOME=$(BUILD)/bench/numpy $(BIN)/mayfly image build numpy --apt python3-numpy --preload numpy
