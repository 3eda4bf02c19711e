"""Looks at the machine that the tests run on: its CPU and its processes."""
import functools
import os
import subprocess
import time
from pathlib import Path

from support.paths import ROOT

IN_RIG = os.environ.get("MAYFLY_IN_RIG") == "1"
MACHINE = os.uname().machine
# As Debian and container images name it, and the one that this machine is not.
PLATFORM, OTHER_PLATFORM = {"x86_64": ("amd64", "arm64"), "aarch64": ("arm64", "amd64")}[MACHINE]


@functools.cache
def has_virtualization():
    """Without these flags /dev/kvm is a software back end, on which no guest may start."""
    if MACHINE == "aarch64":
        return Path("/dev/kvm").exists()
    return not {"vmx", "svm"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())


@functools.cache
def kvm_works():
    """Whether this user's guests run on this machine itself, and not in a rig."""
    return subprocess.run([ROOT / "tools/rig.d/kvm-works"]).returncode == 0


def wait_until(condition):
    """Returns the first true value of condition(). The hang guard bounds the wait."""
    while not (value := condition()):
        time.sleep(0.05)
    return value


def read_proc(pid, name):
    """Empty once the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def process_status(pid):
    lines = (line.partition(":") for line in read_proc(pid, "status").splitlines())
    return {name: value.strip() for name, _, value in lines}


def is_alive(pid):
    """The first thread can be a zombie while the others still hold the process's descriptors."""
    status = process_status(pid)
    return status.get("State", "Z")[0] not in "ZX" or int(status.get("Threads", 0)) > 1


def descendants(ancestor):
    """The living processes below `ancestor`."""
    children = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        fields = read_proc(pid, "stat").rpartition(")")[2].split()
        if fields and fields[0] not in "ZX":
            children.setdefault(int(fields[1]), []).append(pid)
    found = list(children.get(ancestor, []))
    for pid in found:
        found.extend(children.get(pid, []))
    return found


def monitors(ancestor):
    return [pid for pid in descendants(ancestor) if read_proc(pid, "comm") == "mayfly-vmm\n"]


def status_bytes(pid, name):
    return int(process_status(pid)[name].split()[0]) * 1024


def peak_memory(pid):
    """The most bytes that the process has had resident."""
    return status_bytes(pid, "VmHWM")


def private_memory(pid):
    """The resident bytes that no file backs."""
    return status_bytes(pid, "RssAnon")
