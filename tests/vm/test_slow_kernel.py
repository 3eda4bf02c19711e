"""Jobs on a host whose kernel sleeps while it creates a VM, or takes one apart."""
import json
import os
import resource
import signal
from pathlib import Path

import pytest

from support import kvm_faults
from support.batches import by_line, jsonl, sh
from support.command import shell
from support.host import monitors, process_status, read_proc, wait_until
from support.system_calls import NUMBERS

MARK = "test ! -e /tmp/mark && touch /tmp/mark"


@pytest.fixture(autouse=True)
def template(mayfly):
    mayfly.output(shell(""))
    # This waits for the monitors that earlier runs left dying, which would be counted too.
    assert mayfly("gc").returncode == 0


def teardowns_never_end():
    return kvm_faults.injected(teardown_ms=kvm_faults.FOR_EVER)


def cgroups(owner):
    return list(Path("/sys/fs/cgroup/mayfly").glob(f"{owner}-*"))


def children(pid):
    """Zombies too."""
    return [each for each in filter(str.isdigit, os.listdir("/proc"))
            if process_status(each).get("PPid") == str(pid)]


def descriptors(pid):
    return [os.path.realpath(link) for link in Path(f"/proc/{pid}/fd").iterdir()]


def write_cases(folder, count):
    (folder / "job.json").write_text(json.dumps(sh(MARK, cases=[{"expected_stdout": ""}] * count)))
    return folder / "job.json"


def waits_for_a_monitor(pid):
    waitid_on_a_pidfd = f"{NUMBERS['waitid']} 0x3 "
    return any(read_proc(tid, "syscall").startswith(waitid_on_a_pidfd)
               for tid in os.listdir(f"/proc/{pid}/task"))


def test_a_batch_goes_on_until_dying_machines_hold_too_much(mayfly, tmp_path):
    """Of the bounds, the one on open files is the quickest to reach."""
    open_files, most_dying = 64, 8
    (tmp_path / "jobs").write_bytes(jsonl([sh(MARK)] * (most_dying + 3)))
    out = tmp_path / "out"
    with teardowns_never_end():
        batch = mayfly.popen("batch", "jobs", "-j", 1, "-o", out, preexec_fn=lambda: (
            resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))))
        wait_until(lambda: waits_for_a_monitor(batch.pid) and kvm_faults.read("teardowns_held")
                   == len(out.read_bytes().splitlines()) + 1 > 1)
        assert 3 <= len(out.read_bytes().splitlines()) <= most_dying
    assert batch.wait() == 0
    assert by_line(out.read_bytes(), "verdict") == ["ok"] * (most_dying + 3)
    assert cgroups(batch.pid) == []


def test_a_job_with_cases_ends_before_its_machines_do(mayfly, tmp_path):
    with teardowns_never_end():
        job = mayfly.popen("run", "--json", "--job", write_cases(tmp_path, 4))
        result = json.loads(job.communicate()[0])
        assert [case["verdict"] for case in result["cases"]] == ["ok"] * 4
        wait_until(lambda: kvm_faults.read("teardowns_held") == 4)
    wait_until(lambda: not cgroups(job.pid))


def test_a_service_with_no_ready_clones_makes_none_for_cases(serve):
    service = serve("--ready", 0, isolation="microvm")
    job = service.submit(sh("sleep 1000", cases=[{"expected_stdout": ""}] * 4, timeout="3s",
                            fail_fast=True))
    counts = set()
    while service.state(job) != "done":
        counts.add(len(children(service.process.pid)))
    assert max(counts) == 1


def test_the_service_stops_a_guest_before_it_answers_and_reaps_it_later(serve):
    service = serve("--ready", 0, isolation="microvm")
    owner = service.process.pid
    with teardowns_never_end():
        for _ in range(2):
            assert service.run(sh("while :; do :; done", timeout="1s"))["verdict"] == "timeout"
            for monitor in children(owner):
                assert int(process_status(monitor)["ShdPnd"], 16) & 1 << signal.SIGKILL - 1
        assert len(children(owner)) == 2
        wait_until(lambda: kvm_faults.read("teardowns_held") == 2)
    wait_until(lambda: not children(owner) and not cgroups(owner))
    wait_until(lambda: not any("pidfd" in link for link in descriptors(owner)))


@pytest.mark.parametrize("front", ["batch", "cases"])
def test_machines_are_created_ahead_and_paused(mayfly, tmp_path, front):
    (tmp_path / "jobs").write_bytes(jsonl([sh(MARK)] * 6))
    command = {"batch": ["batch", "jobs", "-j", 1],
               "cases": ["run", "--json", "--job", write_cases(tmp_path, 6)]}[front]
    with kvm_faults.injected(create_ms=kvm_faults.FOR_EVER):
        owner = mayfly.popen(command)
        wait_until(lambda: kvm_faults.read("creations_held") == 4)
        paused = ["--paused" in read_proc(pid, "cmdline") for pid in monitors(owner.pid)]
        assert sorted(paused) == [False, True, True, True]
    output = owner.communicate()[0]
    results = json.loads(output)["cases"] if front == "cases" else map(json.loads,
                                                                       output.splitlines())
    assert [result["verdict"] for result in results] == ["ok"] * 6
    wait_until(lambda: not cgroups(owner.pid))
