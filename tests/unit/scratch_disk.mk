test_scratch_disk_SOURCES = $(wildcard tools/mayfly/common/*.c) tools/mayfly/isolation/scratch_disk.c
test_scratch_disk_LIBS = $(MAYFLY_LIBRARIES)
