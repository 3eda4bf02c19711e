# What tenants and image authors write. The sources named here are instrumented, and whatever else
# they call comes from the archive.
$(addprefix $(BUILD)/fuzz/fuzz_,job_json image_layers image_manifest): $(MAYFLY_ARCHIVE)
FUZZ_COMMON_SOURCES = $(wildcard tools/mayfly/common/*.c)

fuzz_job_json_SOURCES = $(FUZZ_COMMON_SOURCES) $(wildcard tools/mayfly/job/*.c)
fuzz_job_json_LIBS = $(MAYFLY_LIBRARIES)
fuzz_job_json_FLAGS := -max_len=1024 -dict=tests/fuzz/json.dict
fuzz_job_json_RUNS := 20000

FUZZ_FLATTEN_SOURCES = $(FUZZ_COMMON_SOURCES) \
	$(addprefix tools/mayfly/image/,erofs.c flatten.c gunzip.c listing.c pack.c xattrs.c)

fuzz_image_layers_SOURCES = $(FUZZ_FLATTEN_SOURCES) vmm/common/state.c vmm/common/file.c
fuzz_image_layers_LIBS = -larchive $(MAYFLY_LIBRARIES)
fuzz_image_layers_FLAGS := -max_len=256 -len_control=0

fuzz_image_manifest_SOURCES = $(FUZZ_FLATTEN_SOURCES) \
	$(addprefix tools/mayfly/image/,bundle.c config.c image.c manifest.c saved.c store.c tarball.c) \
	$(addprefix tools/mayfly/fronts/image/,import.c importer.c)
fuzz_image_manifest_LIBS = -larchive $(MAYFLY_LIBRARIES)
fuzz_image_manifest_FLAGS := -max_len=1024 -dict=tests/fuzz/json.dict -close_fd_mask=2

fuzz_syntax_SOURCES := $(addprefix tools/mayfly/plan/,syntax.c tokens.c)
fuzz_syntax_FLAGS := -max_len=1024
fuzz_syntax_RUNS := 20000
