"""Tenants are kept apart, approvers are someone else, and no request loosens anything."""
import time

from support.command import MIB
from support.images import file, imported, layout, tar
from support.policies import rule
from support.service import Reply, eventually, shell_job

HOLD = {"rules": [rule("approve", match="risky")]}


def held_ids(client):
    return [each["id"] for each in client.get("/v1/approvals").json()["approvals"]]


def test_another_tenants_job_is_like_one_that_never_was(serve):
    service = serve("-j", 1, policy=HOLD)
    acme = service.tenant("acme")
    jobs = {"done": acme.run(shell_job(""))["job_id"], "running": acme.occupy(),
            "queued": acme.submit(shell_job("")),
            "pending_approval": acme.submit(shell_job("# risky"))}
    calls = [("GET", "/v1/jobs/{}"), ("GET", "/v1/jobs/{}?wait=true"), ("DELETE", "/v1/jobs/{}"),
             ("GET", "/v1/jobs/{}/events"), ("POST", "/v1/approvals/{}/approve"),
             ("POST", "/v1/approvals/{}/deny")]
    for other in (service.tenant("other", "approver"), service.tenant("ACME", "approver"),
                  service.using(tenant="other")):
        for method, path in calls:
            words = {other.request(method, path.format(job)).refused(404, "not_found")
                     for job in [*jobs.values(), "0" * 16]}
            assert len(words) == 1
        assert other.get("/v1/jobs").json()["jobs"] == []
        assert other.get("/v1/usage").json()["usage"] == []
        assert held_ids(other) == []
    assert {acme.state(job): job for job in jobs.values()} == jobs


def test_only_an_admin_acts_for_another_tenant_and_only_by_the_header(serve):
    service = serve()
    for role in ("user", "approver"):
        other = service.tenant("other", role)
        other.using(tenant="acme").get("/v1/jobs").refused(403, "forbidden")
        other.using(tenant="other").get("/v1/jobs").json()
    admin = service.tenant("staff", "admin")
    for client in (other, admin):
        for key in ("tenant", "Tenant"):
            client.post("/v1/jobs", shell_job("", **{key: "acme"})).refused(403, "forbidden")
    for name in ("..", "a/b", "*", "a" * 200):
        admin.using(tenant=name).get("/v1/jobs").refused(400, "bad_request")
    job = admin.using(tenant="acme").submit(shell_job("echo hi"))
    assert service.tenant("acme").result(job)["stdout"] == "hi\n"
    admin.get(f"/v1/jobs/{job}").refused(404, "not_found")


def test_another_tenants_image_is_not_found(serve, fresh_mayfly):
    folder = imported(fresh_mayfly, tar(file("a")), "private", "--tenant", "acme")
    service = serve(mayfly=fresh_mayfly, policy=HOLD)
    job = {"command": ["risky"], "image": "private"}
    service.tenant("acme").submit(job)
    other = service.tenant("other")
    other.post("/v1/jobs", job).refused(404, "not_found")
    other.post("/v1/sandboxes", {"image": "private"}).refused(404, "not_found")
    for name in ("../acme/private", "acme/private", str(folder)):
        assert other.post("/v1/jobs", {**job, "image": name}).status in (400, 404)


def test_only_an_approver_decides_and_never_for_a_job_of_their_own(serve):
    service = serve(policy=HOLD)
    user, first, second = (service.tenant("acme", role)
                           for role in ("user", "approver", "approver"))
    job = first.submit(shell_job("echo risky"))
    assert first.state(job) == "pending_approval"
    user.get("/v1/approvals").refused(403, "forbidden")
    for word in ("approve", "deny"):
        user.post(f"/v1/approvals/{job}/{word}").refused(403, "forbidden")
    assert "your own" in first.post(f"/v1/approvals/{job}/approve").refused(403, "forbidden")
    assert held_ids(second) == held_ids(service) == [job]
    second.post(f"/v1/approvals/{job}/approve").json()
    assert user.result(job)["stdout"] == "risky\n"

    job = user.submit(shell_job("echo risky"))
    first.post(f"/v1/approvals/{job}/deny", {"reason": "not today"}).json()
    result = user.result(job)
    assert (result["verdict"], result["stdout"]) == ("denied", "")
    assert "not today" in result["message"]
    second.post(f"/v1/approvals/{job}/approve").refused(404, "not_found")

    for admin in (service, service.tenant("staff", "admin")):
        job = admin.using(tenant="acme").submit(shell_job("echo risky"))
        admin.post(f"/v1/approvals/{job}/approve").refused(403, "forbidden")


def test_held_jobs_are_paged_by_count_and_by_size(serve):
    service = serve(policy=HOLD)
    jobs = [service.submit(shell_job("# risky" + " " * size)) for size in (5 * MIB, 0, 0, 0)]
    pages = [service.get("/v1/approvals?limit=2").json()]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(service.get(f"/v1/approvals?limit=2&cursor={cursor}").json())
    assert [[each["id"] for each in page["approvals"]] for page in pages] == [
        jobs[:1], jobs[1:3], jobs[3:]]
    service.get("/v1/approvals?limit=0").refused(400, "bad_request")


def test_a_held_job_takes_no_slot_and_expires(serve):
    service = serve("-j", 1, policy=HOLD)
    held = service.submit(shell_job("# risky"))
    assert service.run(shell_job(""))["verdict"] == "ok"
    assert service.delete(f"/v1/jobs/{held}").json()["verdict"] == "cancelled"
    assert held_ids(service) == []
    service.occupy()
    service.reload({**HOLD, "approval_timeout": "1ms"})
    assert service.run(shell_job("# risky"))["verdict"] == "denied"


def test_a_held_job_that_fails_early_leaves_no_request_behind(serve, fresh_mayfly):
    imported(fresh_mayfly, tar(file("a")), "brief")
    service = serve(mayfly=fresh_mayfly, policy=HOLD)
    job = service.submit({"command": ["risky"], "image": "brief", "env": {"KEY": "held-secret"}})
    assert any(name.startswith(job) for name in service.traces("held-secret"))
    assert fresh_mayfly("image", "rm", "brief").returncode == 0
    service.tenant("default", "approver").post(f"/v1/approvals/{job}/approve").json()
    assert service.result(job)["verdict"] == "invalid"
    service.delete(f"/v1/jobs/{job}")
    assert service.traces("held-secret") == []


def test_a_job_whose_refusal_does_not_repeat_waits_for_a_slot(serve, mayfly, tmp_path):
    def import_as(user):
        mayfly("image", "rm", "fickle")
        imported(mayfly, layout(tmp_path / user, tar(file("a")), User=user), "fickle")

    import_as("0")
    service = serve("-j", 1, policy={"rules": [rule("deny", when={"root": True})]})
    service.occupy()
    # The lock keeps the job between its two judgments, while its image changes.
    with service.database() as database:
        database.execute("BEGIN IMMEDIATE")
        sent = service.send("POST", "/v1/jobs", {"command": ["true"], "image": "fickle"})
        time.sleep(0.3)
        import_as("1000")
    job = Reply(sent.getresponse()).json(202)["job_id"]
    assert eventually(lambda: {service.state(job)} - {"pending_approval"}) == {"queued"}
    mayfly("image", "rm", "fickle")


def denial(client, **settings):
    result = client.run(shell_job("echo ran", **settings))
    assert (result["verdict"], result["stdout"]) == ("denied", ""), result
    return result["message"]


def test_a_request_cannot_weaken_its_isolation(serve):
    service = serve(isolation="gvisor", policy={"tenants": {"bank": {"min_isolation": "microvm"}}})
    for client in (service, service.tenant("acme")):
        assert "weaker" in denial(client, isolation="container")
    assert "min_isolation" in denial(service.tenant("bank"))


def test_a_request_cannot_pass_the_policys_network_or_ceilings(serve, cgroups):
    service = serve(policy={"tenants": {
        "acme": {"allow": ["a.test:443"], "max_memory": "128M", "read_only": True},
        "shut": {"allow": []}}})
    acme = service.tenant("acme")
    assert acme.run(shell_job("", allow=["a.test:443"]))["verdict"] == "ok"
    for destination in ("b.test:443", "a.test:80", "*.a.test:443"):
        assert destination in denial(acme, allow=["a.test:443", destination])
    for tenant in ("shut", "unlisted"):
        denial(service.tenant(tenant), allow=["a.test:443"])
    assert "max_memory" in denial(acme, memory="129M")
    for key in ("publish", "in", "out", "policy", "sandbox", "max_transfer", "emulate"):
        assert key in acme.post("/v1/jobs", shell_job("", **{key: "1"})).refused(400, "invalid_job")


def test_cases_come_only_from_the_tenants_own_folder(serve, tmp_path):
    for tenant in ("own", "other"):
        folder = tmp_path / "cases" / tenant / f"of-{tenant}"
        folder.mkdir(parents=True)
        (folder / "1.in").write_text("a")
        (folder / "1.ans").write_text("a")
    client = serve("--anonymous", "own", "--cases-root", tmp_path / "cases").tcp
    job = {"command": ["cat"], "cases_from": "of-own"}
    assert client.post("/v1/jobs?wait=true", job).json()["passed"] == 1
    for name in ("of-other", "../other/of-other"):
        assert client.post("/v1/jobs?wait=true", {**job, "cases_from": name}).status == 400
