/* The kernel loader, on damaged copies of a small kernel. RAM is from malloc, for ASan to guard. */
#include "tests/fuzz/edits.h"
#include "tests/fuzz/machine.h"
#include "vmm/base/cleanup.h"
#include "vmm/core/kernel.h"

#define RAM_SIZE (LAYOUT_KERNEL_START + 64 * KIB)

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    static uint8_t *ram;
    ram = ram ? ram : malloc(RAM_SIZE);
    const struct memory memory = {.regions = {{0, RAM_SIZE, ram}}, .region_count = 1};

    /* Input that is left over from whole edits cuts the kernel short, or sizes the RAM disk. */
    uint8_t kernel[SAMPLE_KERNEL_MAX];
    size_t whole = sample_kernel(kernel);
    apply_edits(kernel, whole, input, size);
    AUTO_CLOSE int kernel_fd =
        file_holding(kernel, size % 3 == 1 ? input[size - 1] % whole : whole);
    AUTO_CLOSE int initrd_fd = file_holding("", 0);
    REQUIRE(ftruncate(initrd_fd, size % 3 == 2 ? input[size - 1] * 500 : 1) == 0);

    struct boot boot = {0};
    struct error error = {""};
    if (kernel_load(&memory, kernel_fd, initrd_fd, &boot, &error) < 0) {
        REQUIRE(size > 0 && error.text[0] != '\0');
        return 0;
    }
    REQUIRE(boot.entry >= LAYOUT_KERNEL_START && boot.entry < boot.initrd_address);
    REQUIRE(boot.initrd_address + boot.initrd_size <= RAM_SIZE);
    return 0;
}
