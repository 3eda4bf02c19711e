DEVICE_SOURCES := $(wildcard vmm/devices/*.c) vmm/common/loop.c vmm/common/memory.c vmm/common/state.c
DRIVEN_DEVICE_SOURCES := $(DEVICE_SOURCES) tests/unit/driver.c tests/unit/vsock_driver.c

$(foreach part,core_parts virtqueue mmio block disk vsock fs net serial device_threads, \
	$(eval test_$(part)_SOURCES := $(DRIVEN_DEVICE_SOURCES)) $(eval test_$(part)_LIBS := -luring))

test_block_LIBS += -Wl,--wrap=preadv,--wrap=preadv2,--wrap=pwritev2,--wrap=io_uring_submit
test_disk_LIBS += -Wl,--wrap=io_uring_queue_init_params
test_device_threads_SANITIZER := thread
