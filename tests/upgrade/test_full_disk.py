"""Today's service recovers on a disk that a release's service filled."""
import pytest

from support.command import MIB
from support.disks import small_disk
from support.service import eventually, shell_job
from upgrade.builds import service_of

pytestmark = [pytest.mark.every_level]

DISK_BYTES = 24 * MIB


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    return tmp_path_factory.mktemp("trees")


@pytest.fixture
def disk(commands, trees):
    with small_disk(commands[0].home, DISK_BYTES, trees) as disk:
        yield disk


def store_large(service):
    return service.run(shell_job("yes old-secret | head -c 2000000"))


@pytest.mark.parametrize("filler, ending, way", [
    ("release", "kill", "delete"), ("release", "stop", "expire"),
    ("another", "stop", "delete"), ("another", "kill", "expire")])
def test_a_full_disk_is_emptied(commands, disk, ending, way, filler):
    released, today = commands
    with service_of(released, "-j", 1) as service:
        token = service.token("default")
        results = [store_large(service) for _ in range(4)]
        service.occupy()
        waiting = service.submit(shell_job("wc -c", stdin="x" * 300_000))
        # The last of these stay in the log, since the database has no room to take them.
        for size in (3 * MIB, 100_000) if filler == "release" else ():
            while service.post("/v1/jobs", shell_job("#" * size)).status == 202:
                continue
        jobs = [job["job_id"] for job in service.get("/v1/jobs?limit=1000").json()["jobs"]]
        getattr(service, ending)()
    disk.fill()
    assert disk.free == 0

    with service_of(today, "-j", 1) as service:
        user = service.tcp.using(token=token)
        assert [job["job_id"] for job in user.get("/v1/jobs?limit=1000").json()["jobs"]] == jobs
        assert [user.result(each["job_id"]) for each in results] == results
        for job in jobs[:jobs.index(waiting)]:
            assert user.delete(f"/v1/jobs/{job}").json()["verdict"] == "cancelled"
        if way == "delete":
            assert {user.delete(f"/v1/jobs/{each['job_id']}").status for each in results} == {204}
            assert service.traces("old-secret") == []
    with service_of(today, "-j", 2, "--retention", "1ms" if way == "expire" else "1h") as service:
        eventually(lambda: service.get("/healthz").status == 200)
        eventually(lambda: not service.traces("old-secret") and disk.free > DISK_BYTES / 2)
        if way == "delete":
            assert service.result(waiting)["stdout"] == "300000\n"
        assert service.sql("PRAGMA integrity_check") == [("ok",)]
        eventually(lambda: service.sql("SELECT 1 FROM sqlite_schema WHERE name = 'jobs_by_state'"))


def test_the_room_that_a_release_kept_after_erasing_comes_back(commands, disk):
    released, today = commands
    with service_of(released) as service:
        kept, *erased = (store_large(service) for _ in range(4))
        assert {service.delete(f"/v1/jobs/{each['job_id']}").status for each in erased} == {204}
    disk.fill()
    with service_of(today) as service:
        assert service.get("/healthz").status == 200
        assert service.result(kept["job_id"]) == kept
        assert service.run(shell_job("echo again"))["stdout"] == "again\n"
