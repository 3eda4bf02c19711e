"""A fault of the host that passes costs the service and a batch no job that had not started."""
import json
import os
import resource
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

from support.batches import jsonl, parse, sh
from support.command import MIB
from support.disks import small_disk
from support.policies import rule
from support.service import eventually, shell_job
from support.service_sandboxes import Box, tidy  # noqa: F401

CASES = [{"stdin": "", "expected_stdout": ""}]


@pytest.fixture
def programs():
    """A PATH with bwrap and no runsc, that any user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "bwrap").symlink_to(shutil.which("bwrap"))
        yield Path(folder)


@pytest.fixture
def mayfly(mayfly, programs):
    mayfly = mayfly.using(MAYFLY_ISOLATION="container")
    mayfly.output("--", "true")
    return mayfly.using(PATH=programs)


@contextmanager
def unwritable_audit_log(mayfly, pid):
    lock = mayfly.home / "audit.lock"
    (mayfly.home / "loop").symlink_to(lock)
    (mayfly.home / "loop").replace(lock)
    try:
        yield "audit log"
    finally:
        lock.unlink()


@contextmanager
def broken_sandboxes(mayfly, pid):
    link = Path(mayfly.environment["PATH"], "bwrap")

    def point_to(name):
        link.with_name("new").symlink_to(shutil.which(name))
        link.with_name("new").replace(link)
    point_to("false")
    yield "bwrap"
    point_to("bwrap")


@contextmanager
def descriptors_left(pid, count):
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    used = {int(name) for name in os.listdir(f"/proc/{pid}/fd")}
    free = [number for number in range(max(used) + count + 2) if number not in used]
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (free[count], limits[1]))
    yield "open files"
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


FAULTS = [unwritable_audit_log, broken_sandboxes]


def send(batch, *jobs):
    batch.stdin.write(jsonl(jobs))
    batch.stdin.flush()


def working_batch(mayfly, *options):
    batch = mayfly.popen("batch", "-", "-j", 2, options, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    send(batch, sh(""))
    assert json.loads(batch.stdout.readline())["verdict"] == "ok"
    return batch


@pytest.mark.parametrize("fault", FAULTS)
def test_the_queue_waits_in_order_and_goes_on(serve, mayfly, fault):
    service = serve("-j", 1)
    running = service.occupy()
    jobs = [service.submit(shell_job("", cases=CASES * 2))]
    jobs += [service.submit(shell_job("")) for _ in range(8)]
    with fault(mayfly, service.process.pid) as cause:
        service.delete(f"/v1/jobs/{running}")
        assert cause in service.await_event("job_deferred")["message"]
        service.get("/healthz").refused(503, "unavailable")
        assert {service.state(job) for job in jobs} == {"queued"}
        assert service.delete(f"/v1/jobs/{jobs.pop(1)}").json()["result"]["verdict"] == "cancelled"
    assert {service.result(job)["verdict"] for job in jobs} == {"ok"}
    assert [each["job_id"] for each in service.log() if each.get("verdict") == "ok"] == jobs
    assert service.sql("SELECT max(starts) FROM jobs") == [(1,)]
    assert b"\nmayfly_jobs_deferred_total 1\n" in service.get("/metrics").body
    eventually(lambda: service.get("/healthz").status == 200)


def test_a_job_that_waits_holds_none_of_its_tenants_storage(serve, mayfly):
    service = serve("-j", 1, policy={"tenants": {"*": {"max_storage": "1M"}}})
    with unwritable_audit_log(mayfly, service.process.pid):
        job = service.submit(shell_job(""))
        service.await_event("job_deferred")
    eventually(lambda: service.state(job) == "done")
    assert service.result(job)["verdict"] == "ok"


def test_execs_and_refusals_wait_too_and_outlast_a_restart(serve, mayfly):
    service = serve(policy={"rules": [rule("deny", match="forbidden")]})
    box = Box.create(service)
    with unwritable_audit_log(mayfly, service.process.pid):
        job = service.post(f"{box.path}/exec?wait=false", {"command": "echo >>count"}).json(202)
        denied = service.submit(shell_job("forbidden"))
        eventually(lambda: sum(each["event"] == "job_deferred" for each in service.log()) == 2)
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait() == 0
        service.start()
        service.await_event("job_deferred")
    assert service.result(denied)["verdict"] == "denied"
    assert service.result(job["job_id"])["verdict"] == "ok"
    assert box.read("count") == b"\n"


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_queue_waits_for_descriptors(serve, count):
    service = serve("-j", 2, policy={"tenants": {"*": {"max_running": 1}}})
    service.occupy(memory="64M")
    jobs = [service.submit(shell_job("", memory="64M")) for _ in range(3)]
    (service.mayfly.folder / "policy.json").write_text('{"tenants": {"*": {"max_running": 2}}}')
    with descriptors_left(service.process.pid, count):
        service.process.send_signal(signal.SIGHUP)
        eventually(lambda: {"job", "job_deferred"} & {each["event"] for each in service.log()})
    assert {service.result(job)["verdict"] for job in jobs} == {"ok"}
    assert any(each["event"] == "job_deferred" for each in service.log())


def test_a_job_that_is_at_fault_itself_gets_its_verdict(serve, mayfly):
    service = serve("-j", 1)
    broken, sound = service.submit(shell_job("", isolation="gvisor")), service.submit(shell_job(""))
    result = service.result(broken)
    assert result["verdict"] == "error" and "runsc" in result["message"]
    assert service.result(sound)["verdict"] == "ok"
    records = parse((mayfly.home / "audit.jsonl").read_bytes())
    assert [each["verdict"] for each in records
            if each.get("job_id") == broken and "verdict" in each] == ["error"] * 3
    assert service.get("/healthz").status == 200


@pytest.mark.parametrize("fault", FAULTS + [lambda _, pid: descriptors_left(pid, 0),
                                            lambda _, pid: descriptors_left(pid, 3)])
def test_a_batch_waits_and_goes_on(mayfly, fault):
    batch = working_batch(mayfly)
    with fault(mayfly, batch.pid):
        send(batch, *[sh("", memory="64M")] * 6, sh("", cases=CASES * 2))
        assert b"until jobs can run again" in batch.stderr.readline()
    batch.stdin.close()
    assert [result["verdict"] for result in parse(batch.stdout.read())] == ["ok"] * 7
    assert batch.wait() == 0


def test_a_batch_stops_with_the_cause_if_the_fault_lasts(mayfly):
    batch = working_batch(mayfly, "--host-timeout", "0.5s")
    with unwritable_audit_log(mayfly, batch.pid):
        results, words = batch.communicate(jsonl([sh("")] * 50))
    assert (batch.returncode, results) == (1, b"")
    assert b"no job can run here: cannot write the audit log" in words


def test_a_signal_ends_a_batch_that_waits(mayfly):
    batch = working_batch(mayfly)
    with unwritable_audit_log(mayfly, batch.pid):
        send(batch, sh(""))
        batch.stderr.readline()
        batch.send_signal(signal.SIGTERM)
        assert [each["verdict"] for each in parse(batch.stdout.read())] == ["cancelled"]
    assert batch.wait() == 1


def test_a_batch_does_not_blame_the_services_reserve_for_a_broken_job(
        fresh_mayfly, shared_home, programs):
    with small_disk(fresh_mayfly.home, 64 * MIB, shared_home / "trees") as disk:
        mayfly = fresh_mayfly.using(MAYFLY_ISOLATION="container")
        mayfly.output("--", "true")
        (disk.folder / "filler").write_bytes(bytes(disk.free - 2 * MIB))
        batch = working_batch(mayfly.using(PATH=programs), "--host-timeout", "0.5s")
        results, _ = batch.communicate(jsonl([sh("", isolation="gvisor"), sh("")]))
    assert sorted(each["verdict"] for each in parse(results)) == ["error", "ok"]
