# Fuzz targets: each fuzz_NAME.c is a libFuzzer program, built with ASan and UBSan and linked with
# vmm/base. A .mk file in this folder says what else it needs:
#
#   fuzz_NAME_SOURCES := ...   the code under test
#   fuzz_NAME_LIBS := ...
#   fuzz_NAME_FLAGS := ...     libFuzzer's options, such as -max_len
#   fuzz_NAME_RUNS := ...      how many inputs `make check-fuzz` tries
#
# The files in seeds/NAME, if there are any, are the inputs that a target starts from.
#
# `make check-fuzz` is short and seeded. `make fuzz` gives each target FUZZ_SECONDS, and
# `make fuzz_NAME` only one. Corpora, logs and failing inputs are kept in $(BUILD)/fuzz.

include $(filter-out %/module.mk,$(wildcard tests/fuzz/*.mk))

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 600
FUZZ_TARGETS := $(basename $(notdir $(wildcard tests/fuzz/fuzz_*.c)))
FUZZ_SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

$(BUILD)/fuzz/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC      $< (fuzzer)"
	@$(FUZZ_CC) $(LANGUAGE) -Wall -Wextra -Werror -O1 -g $(FUZZ_SANITIZE) -fsanitize=fuzzer-no-link \
		-MMD -MP -c -o $@ $<

# $(call fuzz_target,NAME)
define fuzz_target
$(BUILD)/fuzz/$(1): $(patsubst %.c,$(BUILD)/fuzz/obj/%.o, \
		$(sort tests/fuzz/$(1).c $($(1)_SOURCES) $(BASE_SOURCES)))
	@echo "  LINK    $$@"
	@$$(FUZZ_CC) $$(FUZZ_SANITIZE) -fsanitize=fuzzer -o $$@ $$^ $$($(1)_LIBS)

$(1)_COMMAND = $(BUILD)/fuzz/$(1) -timeout=60 -artifact_prefix=$(BUILD)/fuzz/$(1)- $$($(1)_FLAGS)
$(1)_SEEDS := $(wildcard tests/fuzz/seeds/$(1:fuzz_%=%))

.PHONY: $(1) check-$(1)
$(1): $(BUILD)/fuzz/$(1)
	@mkdir -p $$<.corpus
	$$($(1)_COMMAND) -max_total_time=$$(FUZZ_SECONDS) $$<.corpus $$($(1)_SEEDS)

check-$(1): $(BUILD)/fuzz/$(1)
	@rm -rf $$<.found && mkdir $$<.found # libFuzzer writes to the first folder that it is given
	@$$($(1)_COMMAND) -seed=1 -runs=$(or $($(1)_RUNS),2000) $$<.found $$($(1)_SEEDS) \
		2>$$<.log || { tail -n 80 $$<.log; false; }
	@echo "$(1): $$$$(tail -n 1 $$<.log)"
endef
$(foreach target,$(FUZZ_TARGETS),$(eval $(call fuzz_target,$(target))))

.PHONY: fuzz check-fuzz
fuzz: $(FUZZ_TARGETS)
check-fuzz: $(addprefix check-,$(FUZZ_TARGETS))
CHECKS += check-fuzz
