"""What of the service depends on the monitor: surviving kills, metering, and snapshots."""
import base64

import pytest

from support import kvm_faults
from support.marks import slow
from support.service import eventually, shell_job
from support.service_load import check_load
from support.shapes import SMALL

KVM_CREATE_VCPU = 0xAE41


@slow
def test_every_job_has_one_result_after_three_kills(serve):
    service = serve(SMALL, "-j", 2, "--ready", 1, isolation="microvm")
    check_load(service, clients=4, jobs=12, ready=1)


def test_large_input_and_output_pass_through_the_disk(serve):
    service = serve(SMALL, isolation="microvm")
    text = "".join(f"{number} \0é\n" for number in range(40000))
    result = service.run(shell_job("cat; cat f >&2; cp f /job/out", stdin=text, files={"f": text},
                                   meta=text))
    assert result["stdout"] == result["stderr"] == result["meta"] == text
    assert base64.b64decode(result["files_base64"]["f"]).decode() == text


def test_jobs_and_cases_wait_while_kvm_refuses_and_an_exec_does_not(serve):
    service = serve(SMALL, "-j", 1, "--ready", 0, isolation="microvm")
    path = "/v1/sandboxes/" + service.post("/v1/sandboxes", {}).json(201)["id"]
    cases = [{"stdin": "", "expected_stdout": ""}] * 2
    try:
        with kvm_faults.injected(refused_ioctl=KVM_CREATE_VCPU):
            jobs = [service.submit(shell_job("", cases=cases)), service.submit(shell_job(""))]
            service.await_event("job_deferred")
            assert service.post(f"{path}/exec", shell_job("")).json()["verdict"] == "ok"
            assert [service.state(job) for job in jobs] == ["queued", "queued"]
    finally:
        service.delete(path)
    assert [service.result(job)["verdict"] for job in jobs] == ["ok", "ok"]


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


@pytest.mark.hang_guard(450)  # It writes two snapshots, which is slow under emulation.
def test_snapshots_and_large_results_share_max_storage(serve):
    service = serve(SMALL, isolation="microvm", policy={})
    path = "/v1/sandboxes/" + service.post("/v1/sandboxes", {}).json(201)["id"]
    try:
        size = service.post(f"{path}/snapshot", {"name": "first"}).json(201)["size_bytes"]
        service.reload({"tenants": {"*": {"max_storage": str(size + 100_000)}}})
        refusal = service.post(f"{path}/snapshot", {"name": "second"}).json(429)
        assert refusal["error"]["quota"] == "max_storage"
        service.get("/v1/snapshots/second").refused(404, "not_found")
        running = service.occupy()
        loud, waiting = (service.submit(shell_job(code)) for code in ("seq 30000", "echo last"))
        service.delete(f"/v1/jobs/{running}")
        assert service.result(loud)["stdout"].split() == [str(each) for each in range(1, 30001)]
        service.post("/v1/jobs", shell_job("")).refused(429, "quota_exceeded")
        assert service.state(waiting) == "queued"
    finally:
        service.delete(path)
        service.mayfly("snapshots", "rm", "first")  # which the service has to notice by itself
    assert service.result(waiting)["stdout"] == "last\n"
