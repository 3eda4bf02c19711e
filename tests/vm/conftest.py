"""Fixtures that only tests with a sandbox need."""
import ctypes
import itertools
import os
from pathlib import Path

import pytest

from support.bare_monitor import Monitor
from support.command import shell
from support.host import descendants, wait_until
from support.tiny import guest

PR_SET_CHILD_SUBREAPER = 36


def holdings(mayfly):
    return {
        "files": sorted(mayfly.home.rglob("*")),
        "cgroups": sorted(Path("/sys/fs/cgroup").glob("**/*mayfly*/**")),
        "mounts": Path("/proc/self/mounts").read_text(),
    }


@pytest.fixture
def assert_nothing_left(mayfly):
    """A check that the test's runs, of the default shape, left no process, file or cgroup."""
    prctl = ctypes.CDLL(None).prctl
    # Orphans become children of this process, where they can be found.
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    mayfly.output(shell(""))
    wait_until(lambda: not descendants(os.getpid()))
    assert mayfly("gc").returncode == 0
    before = holdings(mayfly)

    def check():
        wait_until(lambda: not descendants(os.getpid()))
        # A run does not wait for its cgroup to empty, and the next run removes it.
        mayfly.output(shell(""))
        wait_until(lambda: not descendants(os.getpid()))
        assert len(holdings(mayfly)["cgroups"]) <= len(before["cgroups"]) + 1
        assert mayfly("gc").returncode == 0
        assert holdings(mayfly) == before

    yield check
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@pytest.fixture
def start_monitor(tmp_path):
    numbers = itertools.count()
    return lambda *arguments: Monitor(tmp_path / f"console{next(numbers)}", *arguments)


@pytest.fixture
def tiny(tmp_path):
    """The monitor's options for a guest that runs some assembly."""
    return lambda assembly: ("--kernel", guest.kernel(tmp_path / "kernel", assembly))
