"""Stopping a tenant."""
import json

import pytest

from support.command import complaint
from support.service import shell_job

pytestmark = pytest.mark.every_level

POLICY = {"rules": [{"name": "risky", "match": "risky", "action": "approve"}]}
SMALL = {"memory": "128M"}


@pytest.fixture
def service(serve, mayfly, level):
    yield serve("-j", 1, "--memory", "128M", isolation=level, policy=POLICY)
    mayfly("tenant", "lift", "default")


def test_a_stop_ends_everything_and_lasts_until_it_is_lifted(service, mayfly):
    service.post("/v1/sandboxes", SMALL).json(201)
    jobs = [service.occupy(), service.submit(shell_job("true")), service.submit(shell_job("risky"))]
    service.tenant("default", "approver").put("/v1/stops/default").refused(403, "forbidden")
    service.put("/v1/stops/..").refused(400, "bad_request")
    assert service.put("/v1/stops/default", {"reason": "a loop"}).json()["by"] == "socket"
    assert [service.result(job)["verdict"] for job in jobs] == ["cancelled"] * 3
    assert service.get("/v1/sandboxes").json()["sandboxes"] == []

    service.stop()
    service.start()
    refused = service.run(shell_job("true"))
    assert refused["verdict"] == "denied" and "a loop" in refused["message"]
    service.post("/v1/sandboxes", SMALL).refused(403, "denied")
    assert b"stopped the tenant" in mayfly("run", "--", "true").stderr
    assert service.using(tenant="other").submit(shell_job("risky"))
    assert service.delete("/v1/stops/default").status == 204
    assert service.run(shell_job("true"))["verdict"] == "ok"
    records = service.get("/v1/audit?q=stop").json()["records"]
    actions = [each.get("action") for each in records]
    assert [each for each in actions if each in ("stop", "stop_lift")][:2] == ["stop_lift", "stop"]


def test_a_stop_from_the_command_line_reaches_the_service(service, mayfly, level):
    paused = level == "microvm" and service.post("/v1/sandboxes", SMALL).json(201)["id"]
    if paused:
        service.post(f"/v1/sandboxes/{paused}/pause").json()
    job = service.occupy()
    assert mayfly("tenant", "stop", "default").returncode == 0
    assert service.result(job)["verdict"] == "cancelled"
    [stop] = json.loads(mayfly("tenant", "stops", "--json").stdout)
    assert stop["tenant"] == "default"
    if paused:
        service.post(f"/v1/sandboxes/{paused}/resume").refused(403, "denied")
    assert mayfly("tenant", "lift", "default").returncode == 0
    assert "is not stopped" in complaint(mayfly("tenant", "lift", "default"))
    if paused:
        assert service.post(f"/v1/sandboxes/{paused}/resume").json()["state"] == "running"
        service.delete(f"/v1/sandboxes/{paused}")


def test_no_job_runs_while_the_stops_cannot_be_read(fresh_mayfly):
    fresh_mayfly.home.mkdir(mode=0o700)
    (fresh_mayfly.home / "stops").symlink_to("stops")
    result = fresh_mayfly.result("--", "true").expect("error")
    assert "cannot tell whether the tenant is stopped" in result["message"]
