# Holds today's programs to each release in tests/upgrade/releases. See docs/upgrade.md.

UPGRADE_TESTS := $(CURDIR)/tests/upgrade

.PHONY: test-upgrade releases check-upgrade-host check-upgrade-vm
# A rig uses one core, so the other half runs beside it.
test-upgrade: all releases
	@$(MAKE) --no-print-directory -j2 --output-sync=target check-upgrade-host check-upgrade-vm

releases:
	@tests/upgrade/provide $(BUILD)/releases

check-upgrade-host: all releases
	$(PYTEST) $(UPGRADE_TESTS) --isolation container $(PYTEST_FLAGS)

# One rig, because the tests share what the release stored.
check-upgrade-vm: all releases
	tests/support/in-parallel rig 1 $(BUILD)/tests/upgrade-claims \
		$(PYTEST) $(UPGRADE_TESTS)/test_stored.py $(PYTEST_FLAGS)
