# The self-test on emulated hosts of both makers with each kernel, and on arm64. See docs/testing.md.

HOST_KERNELS := 6.1 6.12
AMD_HOSTS := $(addprefix test-host-amd-,$(HOST_KERNELS))
INTEL_HOSTS := $(addprefix test-host-intel-,$(HOST_KERNELS))
OTHER_HOSTS := test-host-no-xsave test-restores-6.1
SELF_TEST := mayfly doctor --self-test

.PHONY: test-hosts $(AMD_HOSTS) $(INTEL_HOSTS) $(OTHER_HOSTS)
test-hosts: $(AMD_HOSTS) $(INTEL_HOSTS) $(OTHER_HOSTS) test-host-arm64 test-debian13
$(AMD_HOSTS) $(INTEL_HOSTS) $(OTHER_HOSTS): all

$(AMD_HOSTS): test-host-amd-%:
	MAYFLY_RIG_LINUX=$* MAYFLY_HOME=$(abspath $(BUILD))/tests/hosts \
		tools/rig tests/hosts/if-emulated $(BIN)/$(SELF_TEST) </dev/null

test-restores-6.1:
	MAYFLY_RIG_LINUX=6.1 MAYFLY_HOME=$(abspath $(BUILD))/tests/hosts \
		tools/rig tests/hosts/if-emulated $(PYTEST) tests/vm/test_x86_64_restores.py </dev/null

$(INTEL_HOSTS): test-host-intel-%:
	MAYFLY_RIG_LINUX=$* MAYFLY_BUILD=$(BUILD) tests/hosts/intel $(SELF_TEST)

# Linux turns XSAVE off on this model of Bochs's.
test-host-no-xsave:
	MAYFLY_RIG_LINUX=6.12 MAYFLY_BUILD=$(BUILD) tests/hosts/intel --cpu corei7_skylake_x $(SELF_TEST)

# The one rig whose CPUs truly run at once.
ARM64_BUILD := $(if $(filter aarch64,$(ARCH)),$(BUILD),build-aarch64)
ARM64_RIG := MAYFLY_RIG_ARCH=aarch64 MAYFLY_RIG_LINUX=6.12 \
	MAYFLY_HOME=$(abspath $(BUILD))/tests/hosts tools/rig tests/hosts/if-emulated
PARALLEL_JOBS ?= 1000

.PHONY: test-host-arm64
test-host-arm64:
	@$(MAKE) --no-print-directory ARCH=aarch64 BUILD=$(ARM64_BUILD) all
	$(ARM64_RIG) $(ARM64_BUILD)/bin/$(SELF_TEST) </dev/null
	$(ARM64_RIG) tests/hosts/parallel-jobs $(ARM64_BUILD)/bin/mayfly $(PARALLEL_JOBS) </dev/null
