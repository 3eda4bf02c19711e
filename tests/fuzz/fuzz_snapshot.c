/* The snapshot loader, on damaged copies of a snapshot whose checksums are made good again. A
 * stand-in for KVM takes whatever it is given. The devices' state has fuzzers of its own. */
#include <string.h>
#include <zlib.h>

#include "tests/fuzz/edits.h"
#include "tests/fuzz/machine.h"
#include "vmm/base/cleanup.h"
#include "vmm/core/page_list.h"
#include "vmm/core/snapshot.h"

#define FIELDS_SIZE 128 /* the part of the header that is in use */
#define STATE_CHECKSUM_OFFSET 44

int kvm_call(int fd, unsigned long request, const char *name, uintptr_t argument,
             struct error *error)
{
    (void)fd, (void)name, (void)error;
    return sample_kvm_call(request, (void *)argument);
}

void devices_serial_io(struct devices *devices, unsigned offset, uint8_t *byte, bool is_write)
{
    (void)devices, (void)offset, (void)byte, (void)is_write;
    abort();
}

static struct vm new_vm(unsigned cpus)
{
    struct vm vm = {.kvm_fd = -1, .fd = -1, .cpus = cpus, .processor = sample_processor()};
    memset(vm.vcpu_fds, -1, sizeof vm.vcpu_fds);
    return vm;
}

struct image {
    uint8_t bytes[32 * KIB];
    size_t size;
    size_t state_size;
};

static void make_valid(struct image *image)
{
    struct error error;
    struct vm vm = new_vm(1);
    uint8_t bytes[SNAPSHOT_MAX_STATE_SIZE(1)];
    struct state_writer state = {.data = bytes, .capacity = sizeof bytes};
    REQUIRE(arch_save(&vm, &state, &error) == 0);

    struct snapshot snapshot = {.cpus = 1, .memory_bytes = MIN_MEMORY, .file_size = 20 * KIB};
    CLEANUP(ram_destroy) struct ram ram = {0};
    REQUIRE(ram_create(&ram, MIN_MEMORY, &error) == 0);
    ram.host[0] = ram.host[MIN_MEMORY - 1] = 1;
    AUTO_CLOSE int fd = file_holding("", 0);
    REQUIRE(ram_save(&ram, fd, &snapshot.file_size, &snapshot.extents, &error) == 0);
    REQUIRE(snapshot_finish(&snapshot, fd, &state, &error) == 0);
    image->size = snapshot.file_size;
    image->state_size = state.size;
    REQUIRE(file_read_at(fd, image->bytes, image->size, 0) == 0);
}

static void store_checksum(uint8_t *place, const uint8_t *data, size_t size)
{
    struct state_writer writer = {.data = place, .capacity = 4};
    state_put_u32(&writer, (uint32_t)crc32_z(0, data, size));
}

static void damage(struct image *image, uint8_t how, const uint8_t *edits, size_t size)
{
    uint8_t *header = image->bytes, *state = header + SNAPSHOT_HEADER_SIZE;
    if (how & 1)
        apply_edits(header, FIELDS_SIZE, edits, size);
    else
        apply_edits(state, how & 2 ? FIELDS_SIZE : image->state_size, edits, size);
    if (how >= 0xf0) {
        image->size = image->size * (how & 0xf) / 0xf;
        return;
    }
    store_checksum(header + STATE_CHECKSUM_OFFSET, state, image->state_size);
    store_checksum(state - 4, header, SNAPSHOT_HEADER_SIZE - 4);
}

static int load(int fd, struct error *error)
{
    struct snapshot snapshot;
    AUTO_FREE uint8_t *state = NULL;
    CLEANUP(ram_destroy) struct ram ram = {0};
    TRY(snapshot_read_header(&snapshot, fd, error));
    TRY(snapshot_read_state(&snapshot, fd, &state, error));
    TRY(ram_restore(&ram, snapshot.memory_bytes, fd, &snapshot.extents, error));
    for (uint32_t i = 0; i < snapshot.extents.count; i++) {
        uint64_t last = snapshot.extents.each[i].start + snapshot.extents.each[i].size - 1;
        REQUIRE(last < ram.size);
        ((volatile uint8_t *)ram.host)[last]++; /* SIGBUS if the file ends before it */
    }
    struct vm vm = new_vm(snapshot.cpus);
    struct state_reader reader = {.data = state, .size = snapshot.state_size};
    return arch_restore(&vm, &reader, error);
}

static void load_page_list(const uint8_t *edits, size_t size)
{
    const uint64_t pages = MIN_MEMORY / MEMORY_PAGE_SIZE;
    struct page_list list = {.count = 2, .runs = {{1, 2, true}, {pages - 1, 1, false}}};
    struct error error;
    uint8_t bytes[32];
    AUTO_CLOSE int fd = file_holding("", 0);
    REQUIRE(page_list_write(&list, fd, &error) == 0);
    REQUIRE(file_read_at(fd, bytes, sizeof bytes, 0) == 0);
    apply_edits(bytes, sizeof bytes, edits, size);
    REQUIRE(file_write_at(fd, bytes, sizeof bytes, 0) == 0);
    page_list_read(&list, fd, 0, size % 2, MIN_MEMORY);
    REQUIRE(size > 0 || list.count == 2);
    for (uint32_t i = 0; i < list.count; i++)
        REQUIRE((uint64_t)list.runs[i].first + list.runs[i].count <= pages);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    static struct image valid, image;
    if (valid.size == 0)
        make_valid(&valid);
    image = valid;
    if (size > 0)
        damage(&image, input[0], input + 1, size - 1);
    AUTO_CLOSE int fd = file_holding(image.bytes, image.size);
    struct error error = {""};
    if (load(fd, &error) < 0)
        REQUIRE(size > 0 && error.text[0] != '\0');
    load_page_list(input, size);
    return 0;
}
