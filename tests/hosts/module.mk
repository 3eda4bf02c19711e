# The self-test on emulated hosts of both makers, with each kernel. See docs/testing.md.

HOST_KERNELS := 6.1 6.12
AMD_HOSTS := $(addprefix test-host-amd-,$(HOST_KERNELS))
INTEL_HOSTS := $(addprefix test-host-intel-,$(HOST_KERNELS))
OTHER_HOSTS := test-host-no-xsave test-restores-6.1
SELF_TEST := mayfly doctor --self-test

.PHONY: test-hosts $(AMD_HOSTS) $(INTEL_HOSTS) $(OTHER_HOSTS)
test-hosts: $(AMD_HOSTS) $(INTEL_HOSTS) $(OTHER_HOSTS) test-debian13
$(AMD_HOSTS) $(INTEL_HOSTS) $(OTHER_HOSTS): all

$(AMD_HOSTS): test-host-amd-%:
	MAYFLY_RIG_LINUX=$* MAYFLY_HOME=$(abspath $(BUILD))/tests/hosts \
		tools/rig tests/hosts/if-emulated $(BIN)/$(SELF_TEST) </dev/null

test-restores-6.1:
	MAYFLY_RIG_LINUX=6.1 MAYFLY_HOME=$(abspath $(BUILD))/tests/hosts \
		tools/rig tests/hosts/if-emulated $(PYTEST) tests/vm/test_restores.py </dev/null

$(INTEL_HOSTS): test-host-intel-%:
	MAYFLY_RIG_LINUX=$* MAYFLY_BUILD=$(BUILD) tests/hosts/intel $(SELF_TEST)

# Linux turns XSAVE off on this model of Bochs's.
test-host-no-xsave:
	MAYFLY_RIG_LINUX=6.12 MAYFLY_BUILD=$(BUILD) tests/hosts/intel --cpu corei7_skylake_x $(SELF_TEST)
