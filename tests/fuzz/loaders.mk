FUZZ_MACHINE := tests/fuzz/$(ARCH)/machine.c
SAVING_x86_64 := save.c cpuid.c msr.c processor.c
SAVING_aarch64 := save.c gic.c

fuzz_kernel_SOURCES := $(FUZZ_MACHINE) vmm/core/kernel.c $(ARCH_FOLDER)/load.c \
	$(addprefix vmm/common/,file.c memory.c)
fuzz_kernel_LIBS := -lelf
fuzz_kernel_FLAGS := -max_len=96
fuzz_kernel_RUNS := 20000

fuzz_snapshot_SOURCES := $(FUZZ_MACHINE) $(addprefix vmm/core/,snapshot.c page_list.c ram.c) \
	$(addprefix vmm/common/,file.c state.c) $(addprefix $(ARCH_FOLDER)/,$(SAVING_$(ARCH)))
fuzz_snapshot_LIBS := -lz
fuzz_snapshot_FLAGS := -max_len=96
fuzz_snapshot_RUNS := 10000
