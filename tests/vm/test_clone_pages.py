"""How the host maps a clone's memory."""
import re
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

from support.command import MIB, python, shell
from support.host import monitors, read_proc
from support.marks import needs_root

HUGE_PAGE_SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")
WAIT = "print(flush=True); input()"


@contextmanager
def waiting_monitor(mayfly, job):
    process = mayfly.popen("run", job, stdin=PIPE, stdout=PIPE)
    assert process.stdout.readline() == b"\n"
    yield monitors(process.pid)[-1]
    process.communicate(b"\n")
    assert process.returncode == 0


@pytest.mark.parametrize("job, number", [
    (shell("echo; read line"), []), (python(WAIT), ["1"]), (python(f"import json; {WAIT}"), ["2"])])
def test_a_job_gets_the_list_of_pages_for_its_kind(mayfly, job, number):
    with waiting_monitor(mayfly, job) as monitor:
        assert re.findall(r"--page-list\0(\d+)", read_proc(monitor, "cmdline")) == number


@needs_root
def test_a_large_job_gets_huge_pages_and_a_small_one_does_not(mayfly):
    if not HUGE_PAGE_SETTING.exists() or "[never]" in HUGE_PAGE_SETTING.read_text():
        pytest.skip("this host has no transparent huge pages")

    def huge_bytes(code):
        with waiting_monitor(mayfly, python(f"{code}; {WAIT}")) as monitor:
            figures = read_proc(monitor, "smaps_rollup")
            return int(re.search(r"AnonHugePages: +(\d+)", figures)[1]) * 1024

    assert huge_bytes("held = b'x' * (1 << 20)") == 0
    assert huge_bytes("held = b'x' * (48 << 20)") >= 16 * MIB
