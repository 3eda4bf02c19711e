"""What a shared folder costs: reading from it, and starting a job that has one."""

import os
import socket
import subprocess

from contest import Group, Measure, Stage, Target, reported
from qemu_microvm import QEMU, QEMU_FILES, VIRTIOFSD, find_virtiofsd, qemu_command

SIZE = 128 << 20
LARGE_FILES = 10_000
# It travels on the kernel's command line, so it is one line with no quotes.
READER = ("/usr/bin/python3 -c 'import os, sys, time; file = os.open(sys.argv[1], 0); "
          "into = bytearray(1 << 20); start = time.perf_counter(); "
          f"assert sum(iter(lambda: os.readv(file, [into]), 0)) == {SIZE}; "
          "print([time.perf_counter() - start])' /mnt/data")


def read_in_qemu(stage: Stage, source: str) -> Measure:
    path = stage.folder / "virtiofsd.socket"
    measure = reported(stage, qemu_command(
        stage, f"busybox mount -t virtiofs share /mnt; {READER}", file_server=path))

    def serve_and_measure() -> float:
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(os.fspath(path))
            listener.listen()
            with subprocess.Popen([find_virtiofsd(), f"--fd={listener.fileno()}",
                                   "--rlimit-nofile=0",
                                   "-o", f"source={source},cache=auto,log_level=err"],
                                  pass_fds=[listener.fileno()]) as server:
                try:
                    return measure()
                finally:
                    server.kill()

    return serve_and_measure


def contenders(stage: Stage) -> dict[str, Measure]:
    empty, large = stage.folder / "empty-mount", stage.folder / "large-mount"
    empty.mkdir()
    large.mkdir()
    (large / "data").write_bytes(b"x" * SIZE)
    for number in range(LARGE_FILES):
        (large / str(number)).touch()

    def start(*options: str) -> Measure:
        return stage.timed(stage.mayfly, "run", *options, "--", "true", expect=b"")

    return {"read": reported(stage, [stage.mayfly, "run", f"--mount={large}:/mnt", "--", "sh", "-c",
                                     READER]),
            "QEMU read": read_in_qemu(stage, os.fspath(large)),
            "start, no mount": start(),
            "start, empty mount": start(f"--mount={empty}:/mnt"),
            "start, large mount": start(f"--mount={large}:/mnt")}


GROUP = Group(f"{SIZE >> 20} MiB read from a mount, and the start of a job with one", contenders,
              targets=(Target("read", "QEMU read", 1.5),
                       Target("start, large mount", "start, empty mount", 1.1)),
              rounds=5, programs=(QEMU, *VIRTIOFSD), files=QEMU_FILES)
