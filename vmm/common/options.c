#include "vmm/common/options.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <sys/param.h>

#include "vmm/api/monitor.h"
#include "vmm/base/units.h"

const char options_help[] =
    "Usage: mayfly-vmm --kernel FILE [OPTIONS]\n"
    "       mayfly-vmm --restore FILE [OPTIONS]\n"
    "Run one microVM. Every FILE is a path, or fd:N for an inherited descriptor.\n"
    "\n"
    "  --kernel FILE           an uncompressed vmlinux\n"
    "  --initrd FILE           its initial RAM disk\n"
    "  --cmdline TEXT          its command line\n"
    "  --restore FILE          resume a snapshot; give the same kinds of disks\n"
    "  --memory SIZE           default: 256M, or the snapshot's\n"
    "  --cpus N                default: 1, or the snapshot's\n"
    "  --read-only-disk FILE   disks are vda, vdb... in the order given\n"
    "  --disk FILE             written in place\n"
    "  --cow-disk FILE         an empty file that takes the writes to a copy-on-write disk\n"
    "  --cow-base FILE         its first content, when booting: a raw disk or a snapshot\n"
    "  --cow-grants fd:N       a socket on which to ask before --cow-disk grows\n"
    "  --file-server fd:N      the first of four descriptors that lead to a virtio-fs server\n"
    "  --tap NAME|fd:N         give the guest a network card on this tap\n"
    "  --console FILE|none     the serial port's output; default: standard output\n"
    "  --vsock PATH|fd:N       a listening socket that takes \"CONNECT <port>\\n\"\n"
    "  --control fd:N          the owner's socket; the monitor exits when it closes\n"
    "  --snapshot-to FILE      written on SIGUSR1\n"
    "  --page-list N           which of the snapshot's lists of pages to map; default: 0\n"
    "  --watch-pages           let the owner ask which pages the guest has touched\n"
    "  --paused                run nothing until the owner's first request\n"
    "  --kvm FILE              default: /dev/kvm\n"
    "  --no-io-uring           use pread and pwrite\n"
    "\n"
    "Example:\n"
    "  mayfly-vmm --kernel vmlinux --read-only-disk root.erofs --cmdline root=/dev/vda\n";

enum flag {
    FLAG_KERNEL = 256,
    FLAG_INITRD,
    FLAG_CMDLINE,
    FLAG_RESTORE,
    FLAG_MEMORY,
    FLAG_CPUS,
    FLAG_READ_ONLY_DISK,
    FLAG_DISK,
    FLAG_COW_DISK,
    FLAG_COW_BASE,
    FLAG_COW_GRANTS,
    FLAG_FILE_SERVER,
    FLAG_TAP,
    FLAG_CONSOLE,
    FLAG_VSOCK,
    FLAG_CONTROL,
    FLAG_SNAPSHOT_TO,
    FLAG_KVM,
    FLAG_NO_IO_URING,
    FLAG_PAGE_LIST,
    FLAG_WATCH_PAGES,
    FLAG_PAUSED,
    FLAG_HELP = 'h',
};

static const struct option flags[] = {
    {"kernel", required_argument, NULL, FLAG_KERNEL},
    {"initrd", required_argument, NULL, FLAG_INITRD},
    {"cmdline", required_argument, NULL, FLAG_CMDLINE},
    {"restore", required_argument, NULL, FLAG_RESTORE},
    {"memory", required_argument, NULL, FLAG_MEMORY},
    {"cpus", required_argument, NULL, FLAG_CPUS},
    {"read-only-disk", required_argument, NULL, FLAG_READ_ONLY_DISK},
    {"disk", required_argument, NULL, FLAG_DISK},
    {"cow-disk", required_argument, NULL, FLAG_COW_DISK},
    {"cow-base", required_argument, NULL, FLAG_COW_BASE},
    {"cow-grants", required_argument, NULL, FLAG_COW_GRANTS},
    {"file-server", required_argument, NULL, FLAG_FILE_SERVER},
    {"tap", required_argument, NULL, FLAG_TAP},
    {"console", required_argument, NULL, FLAG_CONSOLE},
    {"vsock", required_argument, NULL, FLAG_VSOCK},
    {"control", required_argument, NULL, FLAG_CONTROL},
    {"snapshot-to", required_argument, NULL, FLAG_SNAPSHOT_TO},
    {"kvm", required_argument, NULL, FLAG_KVM},
    {"no-io-uring", no_argument, NULL, FLAG_NO_IO_URING},
    {"page-list", required_argument, NULL, FLAG_PAGE_LIST},
    {"watch-pages", no_argument, NULL, FLAG_WATCH_PAGES},
    {"paused", no_argument, NULL, FLAG_PAUSED},
    {"help", no_argument, NULL, FLAG_HELP},
    {0},
};

static struct disk_option *find_cow_disk(struct options *options)
{
    for (size_t i = 0; i < options->disk_count; i++)
        if (options->disks[i].mode == DISK_COPY_ON_WRITE)
            return &options->disks[i];
    return NULL;
}

static int add_disk(struct options *options, enum disk_mode mode, const char *file,
                    struct error *error)
{
    if (options->disk_count == MAX_DISKS)
        return fail(error, EINVAL, "too many disks: give at most %d", MAX_DISKS);
    if (mode == DISK_COPY_ON_WRITE && find_cow_disk(options))
        return fail(error, EINVAL, "give --cow-disk only once");
    options->disks[options->disk_count++] = (struct disk_option){.mode = mode, .file = file};
    return 0;
}

static int set_cow_base(struct options *options, const char *file, struct error *error)
{
    struct disk_option *disk = find_cow_disk(options);
    if (!disk || disk->base)
        return fail(error, EINVAL, "give --cow-base once, after its --cow-disk");
    disk->base = file;
    return 0;
}

static int set_memory(struct options *options, const char *text, struct error *error)
{
    uint64_t bytes;
    if (parse_size(text, &bytes, error) < 0)
        return fail_within(error, -EINVAL, "--memory");
    if (bytes < MIN_MEMORY || bytes > MAX_MEMORY || bytes % MIB)
        return fail(error, EINVAL, "--memory %s: give whole megabytes from %s to %s, such as 256M",
                    text, format_size(MIN_MEMORY).text, format_size(MAX_MEMORY).text);
    options->memory_bytes = bytes;
    return 0;
}

static int set_count(unsigned *value, const char *flag, const char *text, unsigned min,
                     unsigned max, struct error *error)
{
    uint64_t count;
    if (parse_count(text, min, max, &count, error) < 0)
        return fail_within(error, -EINVAL, "%s", flag);
    *value = (unsigned)count;
    return 0;
}

static const char **text_option(struct options *options, enum flag flag)
{
    switch (flag) {
    case FLAG_KERNEL:
        return &options->kernel;
    case FLAG_INITRD:
        return &options->initrd;
    case FLAG_CMDLINE:
        return &options->cmdline;
    case FLAG_RESTORE:
        return &options->restore;
    case FLAG_COW_GRANTS:
        return &options->cow_grants;
    case FLAG_FILE_SERVER:
        return &options->file_server;
    case FLAG_TAP:
        return &options->tap;
    case FLAG_CONSOLE:
        return &options->console;
    case FLAG_VSOCK:
        return &options->vsock;
    case FLAG_CONTROL:
        return &options->control;
    case FLAG_SNAPSHOT_TO:
        return &options->snapshot_to;
    default:
        return &options->kvm;
    }
}

/* `word` is the last argument that getopt has consumed. */
static int apply(struct options *options, int flag, const char *word, struct error *error)
{
    switch (flag) {
    case '?':
        return fail(error, EINVAL, "unknown option %s: see mayfly-vmm --help", word);
    case ':':
        return fail(error, EINVAL, "%s needs a value: see mayfly-vmm --help", word);
    case 1:
        return fail(error, EINVAL, "unexpected argument %s: see mayfly-vmm --help", word);
    case FLAG_MEMORY:
        return set_memory(options, optarg, error);
    case FLAG_CPUS:
        return set_count(&options->cpus, "--cpus", optarg, 1, MONITOR_MAX_CPUS, error);
    case FLAG_PAGE_LIST:
        return set_count(&options->page_list, "--page-list", optarg, 0, MAX_PAGE_LISTS - 1, error);
    case FLAG_READ_ONLY_DISK:
        return add_disk(options, DISK_READ_ONLY, optarg, error);
    case FLAG_DISK:
        return add_disk(options, DISK_WRITABLE, optarg, error);
    case FLAG_COW_DISK:
        return add_disk(options, DISK_COPY_ON_WRITE, optarg, error);
    case FLAG_COW_BASE:
        return set_cow_base(options, optarg, error);
    case FLAG_NO_IO_URING:
        options->no_io_uring = true;
        return 0;
    case FLAG_WATCH_PAGES:
        options->watch_pages = true;
        return 0;
    case FLAG_PAUSED:
        options->paused = true;
        return 0;
    case FLAG_HELP:
        options->help = true;
        return 0;
    default:
        *text_option(options, flag) = optarg;
        return 0;
    }
}

static int check_together(struct options *options, struct error *error)
{
    const struct disk_option *cow = find_cow_disk(options);
    if (!options->kernel == !options->restore)
        return fail(error, EINVAL, "give either --kernel or --restore: see mayfly-vmm --help");
    if (options->restore && (options->initrd || options->cmdline || (cow && cow->base)))
        return fail(error, EINVAL,
                    "--initrd, --cmdline and --cow-base are for booting: leave them out with "
                    "--restore");
    if (options->kernel && cow && !cow->base)
        return fail(error, EINVAL, "--cow-disk has no content to boot with: add --cow-base FILE");
    if (options->cow_grants && !cow)
        return fail(error, EINVAL, "--cow-grants needs --cow-disk");
    if (options->watch_pages && !(options->restore && options->control))
        return fail(error, EINVAL, "--watch-pages needs --restore and --control");
    if (options->paused && (!options->control || options->snapshot_to))
        return fail(error, EINVAL, "--paused needs --control, and cannot go with --snapshot-to");
    if (options->control && strncmp(options->control, "fd:", 3) != 0)
        return fail(error, EINVAL, "--control takes an inherited socket: write it as fd:N");
    return 0;
}

int options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    *options = (struct options){0};
    /* A mistake does not stop the parsing, so that a later --control can still be told of it. */
    int status = 0;
    struct error later;
    optind = 0;
    for (int flag; (flag = getopt_long(argc, argv, "-:h", flags, NULL)) != -1;) {
        int applied = apply(options, flag, argv[MAX(optind - 1, 1)], status < 0 ? &later : error);
        status = status < 0 ? status : applied;
    }
    if (status == 0 && optind < argc)
        return apply(options, 1, argv[optind], error);
    return status < 0 || options->help ? status : check_together(options, error);
}
