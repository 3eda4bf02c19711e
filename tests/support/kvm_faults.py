"""Delays and refusals in the rig's KVM, which docs/rig.md describes."""
from contextlib import contextmanager
from pathlib import Path

import pytest

FOLDER = Path("/proc/kvm_faults")
# As a delay, this lasts until the `with` ends.
FOR_EVER = 3_600_000


def request(direction, number, size=0):
    """The number of one of KVM's ioctls."""
    return {"": 0, "W": 1, "R": 2, "RW": 3}[direction] << 30 | size << 16 | 0xae00 | number


# The ioctls that a restore needs on every architecture.
RESTORING_CALLS = {
    "KVM_GET_API_VERSION": request("", 0x00),
    "KVM_CREATE_VM": request("", 0x01),
    "KVM_GET_VCPU_MMAP_SIZE": request("", 0x04),
    "KVM_CREATE_VCPU": request("", 0x41),
    "KVM_SET_USER_MEMORY_REGION": request("W", 0x46, 32),
    "KVM_IRQFD": request("W", 0x76, 32),
    "KVM_RUN": request("", 0x80),
}


def read(name):
    return int((FOLDER / name).read_text())


@contextmanager
def injected(**settings):
    """Such as injected(teardown_ms=50). Outside the rig it skips the test."""
    if not FOLDER.exists():
        pytest.skip("only the rig's kernel can inject faults into KVM")
    earlier = {name: read(name) for name in settings}
    try:
        for name, value in settings.items():
            (FOLDER / name).write_text(str(value))
        yield
    finally:
        for name, value in earlier.items():
            (FOLDER / name).write_text(str(value))
