# The rest comes from the archive, without sanitizers.
test_template_cache_SOURCES := $(addprefix tools/mayfly/isolation/,template_cache.c \
	template_eviction.c)
test_template_cache_LIBS = $(BUILD)/obj/libmayfly.a $(MAYFLY_LIBRARIES)
$(BUILD)/unit/test_template_cache: $(BUILD)/obj/libmayfly.a

test_scratch_claims_SOURCES = $(filter-out %/disk_space.c,$(wildcard tools/mayfly/common/*.c)) \
	$(addprefix tools/mayfly/isolation/,scratch_claims.c scratch_grants.c)
test_scratch_claims_LIBS = $(MAYFLY_LIBRARIES)
