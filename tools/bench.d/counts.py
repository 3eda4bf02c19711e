"""Counts the host kernel's events for a command and all that it starts. It needs root."""

import contextlib
import ctypes
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from contest import BenchError

EVENTS = ("kvm/kvm_exit", "kvm/kvm_userspace_exit", "raw_syscalls/sys_enter")
# The rig follows each injected interrupt with an exit that hardware would not make.
INJECTIONS = ("kvm/kvm_inj_virq",) if Path("/sys/module/inject_once").exists() else ()
BUFFER_KIB = 32 << 10
CLONE_NEWNS = 0x20000
MS_PRIVATE_RECURSIVE = 0x44000
MNT_DETACH = 2
PR_SET_CHILD_SUBREAPER = 36

libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Counts:
    exits: Counter[str]  # by reason
    exits_to_monitor: int
    faults: int
    calls: int


@contextlib.contextmanager
def tracer() -> Iterator[Path]:
    """A tracefs instance of our own, so that no other tracing on the host is disturbed."""
    with tempfile.TemporaryDirectory(prefix="mayfly-trace-") as folder:
        if (libc.unshare(CLONE_NEWNS) or libc.mount(None, b"/", None, MS_PRIVATE_RECURSIVE, None)
                or libc.mount(b"tracefs", os.fsencode(folder), b"tracefs", 0, None)):
            raise BenchError(f"cannot mount tracefs: {os.strerror(ctypes.get_errno())}; "
                             "run this as root")
        with contextlib.ExitStack() as undo:
            undo.callback(libc.umount2, os.fsencode(folder), MNT_DETACH)
            instance = Path(folder, "instances", f"mayfly-{os.getpid()}")
            instance.mkdir()
            undo.callback(instance.rmdir)
            for name, value in [("tracing_on", 0), ("buffer_size_kb", BUFFER_KIB),
                                ("options/event-fork", 1), ("set_event_pid", os.getpid())]:
                (instance / name).write_text(f"{value}\n")
            for event in EVENTS + INJECTIONS:
                (instance / "events" / event / "filter").write_text(f"common_pid != {os.getpid()}")
                (instance / "events" / event / "enable").write_text("1")
            # A monitor outlives `mayfly` by its teardown, which counts too.
            libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            yield instance


def finish(work: Callable[[], object]) -> None:
    work()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def faults_of_children() -> int:
    """KVM's faults on the guest's memory are among them."""
    fields = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    return int(fields[8]) + int(fields[10])


def count(instance: Path, work: Callable[[], object]) -> Counts:
    (instance / "trace").write_text("")
    before = faults_of_children()
    (instance / "tracing_on").write_text("1")
    finish(work)
    (instance / "tracing_on").write_text("0")
    trace = (instance / "trace").read_text(errors="replace")
    if not re.search(r"entries-written: (\d+)/\1\b", trace):
        raise BenchError("the trace overflowed; raise BUFFER_KIB in tools/bench.d/counts.py")
    exits = Counter(re.findall(r" kvm_exit: .*?reason (\S+)", trace))
    exits -= Counter(interrupt=len(re.findall(r" kvm_inj_virq: IRQ \w+$", trace, re.MULTILINE)))
    return Counts(exits=exits, exits_to_monitor=trace.count(" kvm_userspace_exit: "),
                  faults=faults_of_children() - before, calls=trace.count(" sys_enter: "))
