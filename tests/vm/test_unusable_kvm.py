"""The build, `--emulate` and the rig turn to emulation exactly where KVM is unusable."""
import shlex
import subprocess

import pytest

from support.marks import needs_root, only_on
from support.paths import BIN, LIB, ROOT
from support.shapes import SMALL

pytestmark = needs_root

# Each changes only a mount namespace of its own.
FAULTS = {
    "firmware": "sed -E 's/ (vmx|svm)\\b//g' /proc/cpuinfo >cpuinfo && "
                "mount --bind cpuinfo /proc/cpuinfo",
    "permission": "mount --bind -o nodev /dev/kvm /dev/kvm",
    "no device": "mount -t tmpfs none /dev && mknod /dev/null c 1 3",
    "another device": "mount --bind /dev/null /dev/kvm",
}
DECIDERS = [[BIN / "mayfly", "--emulate", "run", *SMALL, "--", "echo", "ran"],
            [LIB / "rig", "echo", "ran"]]


@pytest.fixture
def on_host(mayfly, tmp_path):
    """Runs a command as on a real host. A rig that would boot complains of its memory instead."""
    environment = mayfly.using(MAYFLY_IN_RIG=None, MAYFLY_RIG_MEMORY="none").environment

    def run(fault, *command):
        script = f"{FAULTS[fault] if fault else ':'} && exec {shlex.join(map(str, command))}"
        return subprocess.run(["unshare", "--mount", "sh", "-c", script], env=environment,
                              cwd=tmp_path, capture_output=True, text=True)
    return run


@pytest.mark.parametrize("command", DECIDERS, ids=["mayfly", "rig"])
def test_nothing_is_emulated_where_kvm_works(on_host, command):
    done = on_host(None, *command)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n", "")


@pytest.mark.parametrize("fault", [pytest.param("firmware", marks=only_on("x86_64")),
                                   "permission", "no device", "another device"])
def test_each_fault_leads_to_emulation(on_host, fault):
    for command in DECIDERS:
        done = on_host(fault, *command)
        assert done.returncode == 125 and "rig: MAYFLY_RIG_MEMORY" in done.stderr, done.stderr


@only_on("x86_64")
def test_the_device_is_never_opened_where_the_cpu_shows_no_flag(on_host, tmp_path):
    for command in DECIDERS:
        on_host("firmware", "strace", "-f", "-o", "calls", "-e", "trace=open,openat", *command)
        calls = (tmp_path / "calls").read_text()
        assert "/proc/cpuinfo" in calls and "/dev/kvm" not in calls


@pytest.mark.parametrize("fault", [None, "permission"])
def test_the_rig_is_installed_and_built_only_where_it_is_needed(on_host, tmp_path, fault):
    planned = on_host(fault, "make", "-C", ROOT, "--dry-run", f"BUILD={tmp_path}/build", "all")
    assert planned.returncode == 0, planned.stderr
    assert ("tools/rig.d/build" in planned.stdout) == bool(fault)

    # This stand-in says that every package is there, and notes which ones were asked about.
    (tmp_path / "dpkg-query").write_text('#!/bin/sh\nprintf "installed %s\\n" "$@" | tee asked\n')
    (tmp_path / "dpkg-query").chmod(0o755)
    done = on_host(fault, "env", f"PATH={tmp_path}:/usr/bin", ROOT / "tools/setup", "--dry-run")
    assert (done.returncode, done.stdout) == (0, "")
    assert ("lz4" in (tmp_path / "asked").read_text()) == bool(fault)
