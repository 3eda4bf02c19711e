test_options_SOURCES := vmm/common/options.c
test_cpuid_SOURCES := $(ARCH_FOLDER)/cpuid.c
test_cpuid_ARCH := x86_64
test_page_size_LIBS := -Wl,--wrap=getpagesize
test_ram_SOURCES := vmm/core/ram.c $(addprefix vmm/common/,file.c memory.c)

test_vcpu_threads_SOURCES := $(addprefix vmm/core/,vcpu.c ending.c) vmm/common/loop.c
test_vcpu_threads_LIBS := -Wl,--wrap=ioctl
test_vcpu_threads_SANITIZER := thread
