"""What of the service depends on the monitor: surviving kills, metering, and snapshots."""
from support.service import eventually, shell_job
from support.service_load import check_load
from support.shapes import SMALL


def test_every_job_has_one_result_after_three_kills(serve):
    service = serve(SMALL, "-j", 2, "--ready", 1, isolation="microvm")
    check_load(service, clients=4, jobs=12, ready=1)


def test_a_tenants_snapshot_and_usage_are_its_own(serve):
    service = serve(SMALL, isolation="microvm")
    owner, other = service.tenant("owner"), service.tenant("other")
    assert owner.run(shell_job("", isolation="container"))["verdict"] == "denied"
    path = "/v1/sandboxes/" + owner.post("/v1/sandboxes", {}).json(201)["id"]
    try:
        owner.post(f"{path}/snapshot", {"name": "private"}).json(201)
    finally:
        owner.delete(path)
    (usage,) = eventually(lambda: [row for row in owner.get("/v1/usage").json()["usage"]
                                   if row["sandbox_seconds"]])
    assert (usage["jobs"], usage["cpu_seconds"] > 0) == (0, True)

    other.post("/v1/jobs", shell_job("", **{"from": "private"})).refused(404, "not_found")
    other.post("/v1/sandboxes", {"from": "private"}).refused(404, "not_found")
    other.get("/v1/snapshots/private").refused(404, "not_found")
    other.delete("/v1/snapshots/private").refused(404, "not_found")
    assert other.get("/v1/snapshots").json() == {"snapshots": []}
    assert other.get("/v1/usage").json() == {"usage": []}
    assert owner.delete("/v1/snapshots/private").status == 204
