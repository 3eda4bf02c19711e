#include "guest/init/machine.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <sys/socket.h>
#include <termios.h>
#include <time.h>

#include <linux/random.h>
#include <linux/vm_sockets.h>

#include "guest/init/hosted.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* The host's time is a little old when it arrives. That must not turn a running clock back. */
#define TOLERATED_LEAD_NS NS_PER_SECOND

#define BALLOON_DRIVER "/sys/bus/virtio/drivers/virtio_balloon"

static void find_balloon(struct guest_machine *machine)
{
    DIR *listing = opendir(BALLOON_DRIVER);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, "virtio", strlen("virtio")) == 0)
            snprintf(machine->balloon, sizeof machine->balloon, "%s", entry->d_name);
    closedir(listing);
}

void machine_report_free_pages(const struct guest_machine *machine, bool on)
{
    /* This fails where it is so already. */
    if (machine->balloon[0])
        write_small_file(AT_FDCWD, on ? BALLOON_DRIVER "/bind" : BALLOON_DRIVER "/unbind", "%s",
                         machine->balloon);
}

int machine_open(struct guest_machine *machine, struct error *error)
{
    AUTO_CLOSE int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (random < 0)
        return fail_errno(error, "cannot open /dev/urandom");
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = AGENT_PORT};
    AUTO_CLOSE int listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return fail_errno(error, "cannot listen on vsock port %d", AGENT_PORT);
    *machine = (struct guest_machine){.listener = take_fd(&listener), .random = take_fd(&random)};
    find_balloon(machine);
    return 0;
}

int machine_accept(const struct guest_machine *machine)
{
    if (machine->hosted)
        return hosted_accept(machine);
    struct sockaddr_vm peer = {0};
    socklen_t size = sizeof peer;
    AUTO_CLOSE int stream =
        accept4(machine->listener, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC);
    if (stream < 0)
        return -errno;
    return peer.svm_cid == VMADDR_CID_HOST ? take_fd(&stream) : -EAGAIN;
}

static int set_clock(int64_t now_ns, struct error *error)
{
    int64_t lead_ns = realtime_ns() - now_ns;
    if (lead_ns >= 0 && lead_ns < TOLERATED_LEAD_NS)
        return 0;
    struct timespec now = {.tv_sec = now_ns / NS_PER_SECOND, .tv_nsec = now_ns % NS_PER_SECOND};
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return fail_errno(error, "cannot set the clock");
    return 0;
}

int machine_refresh(const struct guest_machine *machine, const struct frame_hello *hello,
                    struct error *error)
{
    if (machine->hosted)
        return 0;
    /* A struct rand_pool_info, with room for the seed. */
    struct {
        int bits;
        int size;
        uint8_t seed[sizeof hello->seed];
    } entropy = {.bits = 8 * sizeof hello->seed, .size = sizeof hello->seed};
    memcpy(entropy.seed, hello->seed, sizeof entropy.seed);
    if (ioctl(machine->random, RNDADDENTROPY, &entropy) < 0 ||
        ioctl(machine->random, RNDRESEEDCRNG) < 0)
        return fail_errno(error, "cannot reseed the kernel");
    return set_clock(hello->realtime_ns, error);
}

void machine_sync(const struct guest_machine *machine)
{
    if (!machine->hosted)
        sync();
}

void machine_end(void)
{
    tcdrain(STDERR_FILENO);
    /* With no ACPI, a reset is the one ending that the monitor sees at once. */
    reboot(RB_AUTOBOOT);
    _exit(EXIT_FAILURE);
}
