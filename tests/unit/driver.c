#include "tests/unit/driver.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "vmm/base/io.h"

#define GUARD_SIZE (64 * KIB)
#define HANG_NS (50 * NS_PER_SECOND)
#define MAX_CALLS_IN_A_RUN 100000

void requirement_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: required: %s\n", file, line, condition);
    abort();
}

int temporary_file(uint64_t size)
{
    char path[] = "/tmp/mayfly-test-XXXXXX";
    int fd = mkostemp(path, O_CLOEXEC);
    REQUIRE(fd >= 0 && unlink(path) == 0 && ftruncate(fd, (off_t)size) == 0);
    return fd;
}

static void note_failure(void *context, enum device_failure failure, const char *cause)
{
    struct guest *guest = context;
    guest->failures[failure]++;
    snprintf(guest->cause, sizeof guest->cause, "%s", cause);
}

void guest_begin(struct guest *guest)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    uint8_t *area =
        mmap(NULL, GUEST_RAM_SIZE + 2 * GUARD_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(area != MAP_FAILED);
    *guest = (struct guest){.ram = area + GUARD_SIZE, .allocated = MEMORY_PAGE_SIZE};
    REQUIRE(mprotect(guest->ram, GUEST_RAM_SIZE, PROT_READ | PROT_WRITE) == 0);
    guest->memory = (struct memory){{{0, GUEST_RAM_SIZE, guest->ram}}, 1};
    REQUIRE(loop_open(&guest->loop, &(struct error){0}) == 0);
    guest->config = (struct devices_config){.memory = &guest->memory,
                                            .loop = &guest->loop,
                                            .on_failure = {note_failure, guest},
                                            .console_fd = -1,
                                            .vsock_listener_fd = -1};
}

void guest_add_disk(struct guest *guest, enum disk_mode mode, int content_fd)
{
    bool has_overlay = mode == DISK_COPY_ON_WRITE;
    guest->config.disks[guest->config.disk_count++] =
        (struct disk_config){.mode = mode,
                             .fd = has_overlay ? temporary_file(0) : content_fd,
                             .base_fd = has_overlay ? content_fd : -1};
}

void guest_create_devices(struct guest *guest)
{
    REQUIRE(devices_create(&guest->devices, &guest->config, &(struct error){0}) == 0);
}

static void close_disk(struct disk_config *disk)
{
    close_fd(&disk->fd);
    close_fd(&disk->base_fd);
}

void guest_end(struct guest *guest)
{
    devices_destroy(guest->devices);
    REQUIRE(!guest->loop.timers);
    for (size_t i = 0; i < guest->config.disk_count; i++)
        close_disk(&guest->config.disks[i]);
    close_fd(&guest->config.console_fd);
    close_fd(&guest->config.vsock_listener_fd);
    loop_close(&guest->loop);
    munmap(guest->ram - GUARD_SIZE, GUEST_RAM_SIZE + 2 * GUARD_SIZE);
}

size_t guest_save_and_replace(struct guest *guest, uint8_t state[DEVICES_MAX_STATE_SIZE])
{
    struct state_writer writer = {.data = state, .capacity = DEVICES_MAX_STATE_SIZE};
    devices_save(guest->devices, &writer);
    REQUIRE(!writer.failed);
    for (size_t i = 0; i < guest->config.disk_count; i++) {
        struct disk_config *disk = &guest->config.disks[i];
        if (disk->mode != DISK_COPY_ON_WRITE)
            continue;
        struct disk_config next = {
            .mode = disk->mode, .fd = temporary_file(0), .base_fd = temporary_file(0)};
        REQUIRE(devices_pack_disk(guest->devices, i, next.base_fd, MEMORY_PAGE_SIZE, &next.packed,
                                  &(struct error){0}) == 0);
        close_disk(disk);
        *disk = next;
    }
    devices_destroy(guest->devices);
    guest_create_devices(guest);
    return writer.size;
}

int guest_restore(struct guest *guest, const uint8_t *state, size_t size)
{
    struct state_reader reader = {.data = state, .size = size};
    return devices_restore(guest->devices, &reader, &(struct error){0});
}

void guest_clone(struct guest *guest)
{
    uint8_t state[DEVICES_MAX_STATE_SIZE];
    size_t size = guest_save_and_replace(guest, state);
    REQUIRE(guest_restore(guest, state, size) == 0);
}

void *guest_allocate(struct guest *guest, size_t size)
{
    void *data = guest->ram + guest->allocated;
    guest->allocated += roundup(size, VRING_DESC_ALIGN_SIZE);
    REQUIRE(guest->allocated <= GUEST_RAM_SIZE);
    return data;
}

uint64_t guest_address(const struct guest *guest, const void *data)
{
    return (uint64_t)((const uint8_t *)data - guest->ram);
}

unsigned guest_run(struct guest *guest)
{
    unsigned total = 0;
    for (int calls; (calls = loop_run_once(&guest->loop, 0)) > 0;) {
        total += (unsigned)calls;
        REQUIRE(total < MAX_CALLS_IN_A_RUN);
    }
    return total;
}

bool was_signalled(int fd)
{
    return eventfd_read(fd, &(eventfd_t){0}) == 0;
}

uint32_t register_read(struct guest *guest, size_t slot, uint64_t offset)
{
    uint32_t value = UINT32_MAX;
    devices_mmio(guest->devices, slot, offset, &value, sizeof value, false);
    return value;
}

void register_write(struct guest *guest, size_t slot, uint64_t offset, uint32_t value)
{
    devices_mmio(guest->devices, slot, offset, &value, sizeof value, true);
}

void register_write_address(struct guest *guest, size_t slot, uint64_t offset, uint64_t address)
{
    register_write(guest, slot, offset, (uint32_t)address);
    register_write(guest, slot, offset + sizeof(uint32_t), (uint32_t)(address >> 32));
}

uint64_t driver_offered_features(struct guest *guest, size_t slot)
{
    uint64_t features = 0;
    for (uint32_t word = 0; word < 2; word++) {
        register_write(guest, slot, VIRTIO_MMIO_DEVICE_FEATURES_SEL, word);
        features |= (uint64_t)register_read(guest, slot, VIRTIO_MMIO_DEVICE_FEATURES) << 32 * word;
    }
    return features;
}

void driver_negotiate(struct guest *guest, size_t slot, uint64_t features)
{
    register_write(guest, slot, VIRTIO_MMIO_STATUS, 0);
    register_write(guest, slot, VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_ACKNOWLEDGE);
    register_write(guest, slot, VIRTIO_MMIO_STATUS,
                   VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER);
    for (uint32_t word = 0; word < 2; word++) {
        register_write(guest, slot, VIRTIO_MMIO_DRIVER_FEATURES_SEL, word);
        register_write(guest, slot, VIRTIO_MMIO_DRIVER_FEATURES, (uint32_t)(features >> 32 * word));
    }
    register_write(guest, slot, VIRTIO_MMIO_STATUS, STATUS_NEGOTIATED);
}

void ring_describe(struct ring *ring, struct guest *guest, size_t slot, unsigned queue,
                   uint16_t size)
{
    *ring = (struct ring){.guest = guest, .slot = slot, .size = size};
    ring->descriptors = guest_allocate(guest, size * sizeof(struct vring_desc));
    ring->available = guest_allocate(guest, (3 + size) * sizeof(uint16_t));
    ring->used = guest_allocate(guest, (1 + size) * sizeof(struct vring_used_elem));
    register_write(guest, slot, VIRTIO_MMIO_QUEUE_SEL, queue);
    register_write(guest, slot, VIRTIO_MMIO_QUEUE_NUM, size);
    register_write_address(guest, slot, VIRTIO_MMIO_QUEUE_DESC_LOW,
                           guest_address(guest, ring->descriptors));
    register_write_address(guest, slot, VIRTIO_MMIO_QUEUE_AVAIL_LOW,
                           guest_address(guest, ring->available));
    register_write_address(guest, slot, VIRTIO_MMIO_QUEUE_USED_LOW,
                           guest_address(guest, ring->used));
}

void driver_start(struct guest *guest, size_t slot, uint64_t without, struct ring *rings,
                  unsigned ring_count, uint16_t size)
{
    uint64_t features = driver_offered_features(guest, slot) & ~without;
    driver_negotiate(guest, slot, features);
    for (unsigned i = 0; i < ring_count; i++) {
        ring_describe(&rings[i], guest, slot, i, size);
        rings[i].has_event_index = features & FEATURE(VIRTIO_RING_F_EVENT_IDX);
        register_write(guest, slot, VIRTIO_MMIO_QUEUE_READY, 1);
    }
    register_write(guest, slot, VIRTIO_MMIO_STATUS, STATUS_RUNNING);
    REQUIRE(register_read(guest, slot, VIRTIO_MMIO_STATUS) == STATUS_RUNNING);
}

static struct vring_desc describe(const struct ring *ring, struct buffer buffer, bool has_next,
                                  uint16_t next)
{
    uint16_t flags =
        (buffer.writable ? VRING_DESC_F_WRITE : 0) | (has_next ? VRING_DESC_F_NEXT : 0);
    return (struct vring_desc){guest_address(ring->guest, buffer.data), buffer.size, flags, next};
}

uint16_t ring_add(struct ring *ring, const struct buffer *buffers, size_t count)
{
    uint16_t head = ring->next_descriptor;
    for (size_t i = 0; i < count; i++) {
        uint16_t index = ring->next_descriptor;
        ring->next_descriptor = (index + 1) % ring->size;
        ring->descriptors[index] = describe(ring, buffers[i], i + 1 < count, ring->next_descriptor);
    }
    ring_publish(ring, head);
    return head;
}

uint16_t ring_add_indirect(struct ring *ring, struct vring_desc *table,
                           const struct buffer *buffers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        table[i] = describe(ring, buffers[i], i + 1 < count, (uint16_t)(i + 1));
    uint16_t head = ring->next_descriptor;
    ring->next_descriptor = (head + 1) % ring->size;
    ring->descriptors[head] =
        (struct vring_desc){guest_address(ring->guest, table), (uint32_t)(count * sizeof *table),
                            VRING_DESC_F_INDIRECT, 0};
    ring_publish(ring, head);
    return head;
}

void ring_publish(struct ring *ring, uint16_t head)
{
    uint16_t index = ring->available->idx;
    __atomic_store_n(&ring->available->ring[index % ring->size], head, __ATOMIC_RELAXED);
    __atomic_store_n(&ring->available->idx, index + 1, __ATOMIC_RELEASE);
}

void ring_kick(struct ring *ring)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    uint16_t event = __atomic_load_n((uint16_t *)&ring->used->ring[ring->size], __ATOMIC_RELAXED);
    if (!ring->has_event_index || vring_need_event(event, ring->available->idx, ring->kicked))
        register_write(ring->guest, ring->slot, VIRTIO_MMIO_QUEUE_NOTIFY, 0);
    ring->kicked = ring->available->idx;
}

bool ring_take(struct ring *ring, struct vring_used_elem *used)
{
    if (__atomic_load_n(&ring->used->idx, __ATOMIC_ACQUIRE) == ring->next_used)
        return false;
    *used = ring->used->ring[ring->next_used++ % ring->size];
    return true;
}

struct vring_used_elem ring_await(struct ring *ring)
{
    ring_kick(ring);
    struct vring_used_elem used;
    for (int64_t deadline = monotonic_ns() + HANG_NS; !ring_take(ring, &used);) {
        REQUIRE(monotonic_ns() < deadline);
        loop_run_once(&ring->guest->loop, 100);
    }
    return used;
}
