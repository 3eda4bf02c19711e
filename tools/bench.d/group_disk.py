"""Direct reads of the image's disk, timed by the guest. The host has the file in its cache."""

from contest import Group, Measure, Stage, Target, reported
from qemu_microvm import QEMU, QEMU_FILES, qemu_command

SPAN = 64 << 20
RANDOM_READS = 1000
# It travels on the kernel's command line, so it is one line with no quotes.
READER = (
    "import os, mmap, sys, time; size, count, step = map(int, sys.argv[2:]); "
    "disk = os.open(sys.argv[1], os.O_DIRECT); into = mmap.mmap(-1, size); "
    "os.preadv(disk, [into], 0); start = time.perf_counter(); "
    f"[os.preadv(disk, [into], i * step * size % {SPAN}) for i in range(count)]; "
    "print([time.perf_counter() - start])")
# The size, number and stride of the reads. A large prime scatters them.
PATTERNS = {"sequential": f"{1 << 20} {4 * SPAN >> 20} 1", "random": f"4096 {RANDOM_READS} 7919"}


def contenders(stage: Stage) -> dict[str, Measure]:
    measures = {}
    for name, pattern in PATTERNS.items():
        line = f"/usr/bin/python3 -c '{READER}' /dev/vda {pattern}"
        measures[name] = reported(
            stage, [stage.mayfly, "run", "--user", "root", "--", "sh", "-c", line])
        measures[f"QEMU {name}"] = reported(
            stage, qemu_command(stage, f"busybox mount -t devtmpfs dev /dev; {line}"))
    return measures


GROUP = Group(f"{4 * SPAN >> 20} MiB read in order, and {RANDOM_READS} scattered reads of 4 KiB",
              contenders, targets=tuple(Target(name, f"QEMU {name}", 1) for name in PATTERNS),
              rounds=7,
              programs=(QEMU,), files=QEMU_FILES)
