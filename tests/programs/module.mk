# What tests/vm/test_real_programs.py and test_more_images.py run. A rig has no network, so the
# images are made ahead.

PROGRAMS_HOME := $(abspath $(BUILD))/tests/programs
REAL_PROGRAMS := chromium crun docker.io iproute2 libpython3.11-testsuite mariadb-server \
	netavark nftables nginx openjdk-17-jre-headless podman postgresql redis sudo

.PHONY: test-slow-images
test-slow-vm test-slow-container: test-slow-images
test-slow-images: $(PROGRAMS_HOME)/built
	@$(MAKE) --no-print-directory test-images TEST_IMAGES="$(IMAGE_NAMES)"

$(PROGRAMS_HOME)/built: tests/programs/module.mk $(wildcard rootfs/extend.d/*) | all
	MAYFLY_HOME=$(@D) $(BIN)/mayfly image build programs $(addprefix --apt=,$(REAL_PROGRAMS))
	@touch $@

# The container engines that drive mayfly-runtime. Installing them would start their daemons.
ENGINES := aardvark-dns catatonit conmon containerd docker.io netavark podman runc
TEST_PROGRAMS += engines

.PHONY: engines
engines:
	@files=$$($(call from_debian,engines,$(ENGINES))) && mkdir -p $(BUILD)/tests && \
		ln -sfn "$$files" $(BUILD)/tests/engines
