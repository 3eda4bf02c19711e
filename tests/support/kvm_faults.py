"""Delays and refusals in the rig's KVM, which docs/rig.md describes."""
from contextlib import contextmanager
from pathlib import Path

import pytest

FOLDER = Path("/proc/kvm_faults")
# As a delay, this lasts until the `with` ends.
FOR_EVER = 3_600_000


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
