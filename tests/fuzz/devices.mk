# These use the unit tests' stand-in guest. Their inputs are lists of choices, so long ones help at once.
$(foreach target,fuzz_virtio_mmio fuzz_virtio_block fuzz_virtio_vsock fuzz_virtio_fs \
		fuzz_virtio_net, \
	$(eval $(target)_SOURCES := $(wildcard vmm/devices/*.c) vmm/common/loop.c vmm/common/memory.c \
		vmm/common/state.c tests/unit/driver.c tests/unit/vsock_driver.c) \
	$(eval $(target)_LIBS := -luring) \
	$(eval $(target)_FLAGS := -max_len=1024 -len_control=0))
fuzz_virtio_block_RUNS := 400
