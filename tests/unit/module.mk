# Unit tests: each test_NAME.c is a cmocka program, built with ASan and UBSan and linked with
# vmm/base. A .mk file in this folder says what else it needs:
#
#   test_NAME_SOURCES := ...        the code under test
#   test_NAME_LIBS := ...
#   test_NAME_SANITIZER := thread   for ThreadSanitizer instead
#   test_NAME_ARCH := x86_64        if no other architecture has that code
#
# `make check-unit` runs them all, and `make check-test_NAME` one.

include $(filter-out %/module.mk,$(wildcard tests/unit/*.mk))

UNIT_TESTS := $(basename $(notdir $(wildcard tests/unit/test_*.c)))
# The instrumentation gives gcc false alarms.
SANITIZE_address := -fsanitize=address,undefined -fno-sanitize-recover=all \
	-Wno-missing-field-initializers -Wno-maybe-uninitialized
SANITIZE_thread := -fsanitize=thread -Wno-tsan

# $(call sanitized_objects,SANITIZER)
define sanitized_objects
$(BUILD)/unit/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	@echo "  CC      $$< ($(1))"
	@$$(CC) $$(LANGUAGE) $$(WARNINGS) -O1 -g $$(SANITIZE_$(1)) -MMD -MP -c -o $$@ $$<
endef
$(foreach sanitizer,address thread,$(eval $(call sanitized_objects,$(sanitizer))))

# $(call unit_test,NAME,SANITIZER)
define unit_test
$(BUILD)/unit/$(1): $(patsubst %.c,$(BUILD)/unit/$(2)/%.o, \
		$(sort tests/unit/$(1).c $($(1)_SOURCES) $(BASE_SOURCES)))
	$$(call link,$$(SANITIZE_$(2)) -pthread -lcmocka $$($(1)_LIBS))

.PHONY: check-$(1)
ifeq ($(or $($(1)_ARCH),$(ARCH)),$(ARCH))
check-$(1): $(BUILD)/unit/$(1)
	timeout 300 $$<
else
check-$(1):
	@echo "$(1) was skipped: it is about $($(1)_ARCH)"
endif
endef
$(foreach test,$(UNIT_TESTS),$(eval $(call unit_test,$(test),$(or $($(test)_SANITIZER),address))))

.PHONY: check-unit
check-unit: $(addprefix check-,$(UNIT_TESTS))
CHECKS += check-unit
