fuzz_kernel_SOURCES := vmm/core/kernel.c $(ARCH_FOLDER)/load.c $(addprefix vmm/common/,file.c memory.c)
fuzz_kernel_LIBS := -lelf
fuzz_kernel_FLAGS := -max_len=96
fuzz_kernel_RUNS := 20000

fuzz_snapshot_SOURCES := $(addprefix vmm/core/,snapshot.c page_list.c ram.c) \
	$(addprefix vmm/common/,file.c state.c) $(addprefix $(ARCH_FOLDER)/,save.c cpuid.c msr.c processor.c)
fuzz_snapshot_LIBS := -lz
fuzz_snapshot_FLAGS := -max_len=96
fuzz_snapshot_RUNS := 10000
