"""The service on a disk that is full, or that one tenant tries to fill, and on a damaged file."""
import os
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

import pytest

from support.command import MIB
from support.disks import blocks_under, small_disk
from support.service import FOREVER, eventually, shell_job
from support.service_sandboxes import Box

DISK_BYTES = 64 * MIB
RESERVE_BYTES = DISK_BYTES // 20


@pytest.fixture
def disk(fresh_mayfly, shared_home):
    with small_disk(fresh_mayfly.home, DISK_BYTES, shared_home / "trees") as disk:
        yield disk


@pytest.fixture
def service(disk, serve, fresh_mayfly):
    return serve("-j", 1, mayfly=fresh_mayfly)


def loud(size, word="y"):
    return shell_job(f"yes {word} | tr -d '\\n' | head -c {size}")


def log_links(disk):
    return [file for file in disk.folder.glob("service/service.db-*") if file.is_symlink()]


def await_health(service):
    eventually(lambda: service.get("/healthz").status == 200)


@pytest.mark.parametrize("ending", [None, "kill", "stop"])
@pytest.mark.parametrize("ballast", ["kept", "spent"])
def test_with_no_byte_free_it_starts_answers_deletes_and_expires(service, disk, ending, ballast):
    acme, spare_token = service.tenant("acme"), service.token("acme")
    small, large, old = map(acme.run, [loud(99, "small-secret"), loud(MIB, "large-secret"),
                                       loud(MIB)])
    running = acme.occupy()
    queued, kept = acme.submit(shell_job("#" * MIB)), acme.submit(shell_job("echo kept"))
    if ending:
        getattr(service, ending)()
    disk.fill()
    if ballast == "spent":
        (disk.folder / "service/ballast").unlink()
        disk.fill()
    assert disk.free == 0
    if ending:
        service.start()
        acme.address = service.tcp.address

    assert "disk is full" in service.get("/healthz").refused(503, "unavailable")
    assert "disk is full" in acme.post("/v1/jobs", shell_job("")).refused(503, "unavailable")
    assert [acme.result(each["job_id"]) for each in (small, large)] == [small, large]
    for result, secret in [(small, "small-secret"), (large, "large-secret")]:
        disk.fill()
        assert acme.delete(f"/v1/jobs/{result['job_id']}").status == 204
        assert service.traces(secret) == []
    for job in (queued, running):
        disk.fill()
        assert acme.delete(f"/v1/jobs/{job}").json()["verdict"] == "cancelled"
    disk.fill()
    service.mayfly("token", "revoke", spare_token)
    service.tcp.using(token=spare_token).get("/v1/jobs").refused(401, "unauthorized")
    spare_files = [link.readlink() for link in log_links(disk)]

    service.kill()
    disk.fill()
    service.options += ["--retention", "1ms"]
    service.start()
    acme.address = service.tcp.address
    eventually(lambda: [job["job_id"] for job in acme.get("/v1/jobs").json()["jobs"]] == [kept])
    assert acme.get(f"/v1/jobs/{old['job_id']}").status == 404

    disk.empty()
    await_health(service)
    eventually(lambda: acme.get("/v1/usage").json()["usage"][0]["jobs"] >= 4 and
               not acme.get("/v1/jobs").json()["jobs"])
    eventually((disk.folder / "service/ballast").exists)
    assert not log_links(disk) and not any(map(Path.exists, spare_files))
    assert service.sql("PRAGMA integrity_check") == [("ok",)]


def test_with_no_byte_free_a_large_meta_keeps_no_job_from_ending(service, disk):
    box = Box.create(service)
    try:
        meta = "m" * 65_400  # With it, a result is just too large for the database.
        interrupted = service.post(f"{box.path}/exec?wait=false", {**FOREVER, "meta": meta * 2})
        interrupted = service.await_state(interrupted.json(202)["job_id"], "running")
        service.occupy()
        queued = [service.submit(shell_job("", meta=meta * times)) for times in (1, 2, 30)]
        disk.fill()
        assert {service.delete(f"/v1/jobs/{job}").json()["state"] for job in queued} == {"done"}
        service.kill()
        disk.fill()
        service.start()
        assert service.result(interrupted)["verdict"] == "error"
    finally:
        service.mayfly("rm", box.path.rpartition("/")[2])


def test_with_no_byte_free_a_sandbox_is_removed_and_none_is_made(service, disk):
    box = Box.create(service)
    try:
        disk.fill()
        assert "disk is full" in service.post("/v1/sandboxes", {}).refused(503, "unavailable")
    finally:
        assert service.delete(box.path).status == 204
    assert service.get("/v1/sandboxes").json() == {"sandboxes": []}


def test_it_deletes_while_another_program_takes_each_byte_that_comes_free(service, disk):
    jobs = [service.run(loud(size))["job_id"] for size in (10, 200_000, 30_000) * 2]
    done = threading.Event()

    def keep_full():
        while not done.wait(0.001):
            disk.fill()

    disk.fill()
    filler = threading.Thread(target=keep_full)
    filler.start()
    try:
        assert [service.delete(f"/v1/jobs/{job}").status for job in jobs] == [204] * len(jobs)
    finally:
        done.set()
        filler.join()
    disk.empty()
    await_health(service)
    assert service.run(shell_job("echo again"))["stdout"] == "again\n"


def restart_with_the_log_in_memory(service, disk):
    """Gives the files that hold the log and its index."""
    service.stop()
    (disk.folder / "service/ballast").unlink()
    disk.fill()
    service.start()
    files = [link.readlink() for link in log_links(disk)]
    assert len(files) == 2
    return files


@pytest.mark.parametrize("successor", [None, "folder", "link", "hard link"])
def test_a_log_that_went_with_the_hosts_memory_does_not_stop_the_next_start(
        service, disk, successor):
    result = service.run(loud(100))
    files = restart_with_the_log_in_memory(service, disk)
    service.kill()
    with ExitStack() as stack:
        bystander = stack.enter_context(NamedTemporaryFile(dir="/dev/shm", buffering=0))
        bystander.write(b"not a log")
        for file in files:
            file.unlink()
            if successor == "folder":
                file.mkdir()
                stack.callback(file.rmdir)
            elif successor:
                (os.symlink if successor == "link" else os.link)(bystander.name, file)
                stack.callback(file.unlink, missing_ok=True)
        service.start()
        assert service.result(result["job_id"]) == result
        assert Path(bystander.name).read_bytes() == b"not a log"


def test_a_log_in_memory_is_private_whatever_the_databases_mode(service, disk):
    (disk.folder / "service/service.db").chmod(0o644)  # as a restored backup has it
    files = restart_with_the_log_in_memory(service, disk)
    assert [file.stat().st_mode & 0o777 for file in files] == [0o600] * 2


def test_with_no_policy_a_tenant_leaves_the_others_room_and_gives_its_own_back(service, disk):
    greedy, other = service.tenant("greedy"), service.tenant("other")
    before = disk.free
    running = greedy.occupy()
    jobs = [greedy.submit(loud(4 * MIB)) for _ in range(10)]  # which would store 80M
    greedy.delete(f"/v1/jobs/{running}")
    eventually(lambda: len(greedy.get("/v1/jobs?state=done").json()["jobs"]) == 5)
    assert other.run(loud(MIB))["verdict"] == "ok"
    assert [greedy.state(job) for job in jobs] == ["done"] * 4 + ["queued"] * 6
    assert greedy.post("/v1/jobs", loud(1)).json(429)["error"]["quota"] == "max_storage"
    assert service.get("/healthz").status == 200
    for job in jobs:
        assert len(greedy.result(job)["stdout"]) == 4 * MIB
        greedy.delete(f"/v1/jobs/{job}")
    assert disk.free > before - 3 * MIB


def test_no_quota_and_no_result_reaches_the_reserve(service, disk):
    service.options += ["--policy", "policy.json"]
    (service.mayfly.folder / "policy.json").write_text('{"tenants": {"*": {"max_storage": "1T"}}}')
    service.stop()
    service.start()
    lost = service.run(shell_job("head -c 12000000 /dev/zero"))  # 72M as JSON
    assert lost["verdict"] == "error" and "No space left" in lost["message"]
    assert blocks_under(disk.folder / "service/results") == 0
    running = service.occupy()
    for size in (4 * MIB, 60_000):
        while (reply := service.post("/v1/jobs", shell_job("#" * size))).status == 202:
            continue
        assert "disk is full" in reply.refused(503, "unavailable")
    service.delete(f"/v1/jobs/{running}")
    assert RESERVE_BYTES <= disk.free


def test_erasing_small_jobs_gives_the_disk_its_room_back(service, disk):
    service.occupy()
    before = disk.free
    jobs = [service.submit(shell_job("#" * 60_000)) for _ in range(100)]
    assert disk.free < before - 6 * MIB
    for job in jobs * 2:
        service.delete(f"/v1/jobs/{job}")
    assert disk.free > before - MIB // 2


@pytest.mark.parametrize("damage", ["header", "tables", "truncated", "removed"])
def test_health_tells_of_a_damaged_database(serve, fresh_mayfly, damage):
    service = serve(mayfly=fresh_mayfly)
    path = fresh_mayfly.home / "service/service.db"
    eventually(lambda: path.with_name("service.db-wal").stat().st_size == 0)
    assert service.get("/healthz").status == 200
    with path.open("r+b") as file:
        if damage == "removed":
            path.unlink()
        elif damage == "truncated":
            file.truncate(4096)
        else:
            file.seek(0 if damage == "header" else 4096)
            file.write(os.urandom(4096 if damage == "header" else path.stat().st_size - 4096))
    eventually(lambda: "damaged" in service.get("/healthz").body.decode())
    service.get("/healthz").refused(503, "unavailable")


def test_what_cannot_be_set_aside_gets_a_clear_error(service, disk):
    result = service.run(shell_job("head -c 63m /dev/zero", max_output="64M"))
    assert result["verdict"] == "error" and "No space left" in result["message"]
    assert "No space left" in service.post("/v1/jobs", bytes(63 * MIB)).refused(503, "unavailable")
    assert service.run(loud(MIB))["verdict"] == "ok"


def test_an_accepted_job_runs_with_no_room_to_set_it_aside(disk, serve, fresh_mayfly):
    service = serve("-j", 1, mayfly=fresh_mayfly, policy={"tenants": {"*": {"max_storage": "1T"}}})
    running, text = service.occupy(), "x" * (4 * MIB)
    job = service.submit(shell_job("wc -c", stdin=text))
    with open(disk.folder / "filler", "wb") as filler:
        filler.write(bytes(disk.free - RESERVE_BYTES - 3 * MIB))
    service.delete(f"/v1/jobs/{running}")
    assert service.result(job)["stdout"] == f"{len(text)}\n"
