"""How the service shares its slots between cases, and runs execs without them."""
import signal

from support.service import FOREVER, eventually, shell_job
from support.service_sandboxes import Box, tidy  # noqa: F401

EMPTY_CASE = {"stdin": "", "expected_stdout": ""}
ENDLESS_CASES = shell_job("sleep 0.1", cases=[EMPTY_CASE] * 10000)


def running(client, job):
    return client.await_state(client.submit(job), "running")


def sleeper(box, **settings):
    return box.client.post(f"{box.path}/exec?wait=false", {**FOREVER, **settings}).json(202)[
        "job_id"]


def count(service, state):
    line = f'mayfly_jobs{{state="{state}"}} '
    return int(service.get("/metrics").body.decode().partition(line)[2].split()[0])


def test_jobs_with_many_cases_share_their_slots_with_every_tenant(serve):
    service = serve("-j", 2, policy={"tenants": {"*": {"max_timeout": "1m"}}})
    judge = service.tenant("judge")
    jobs = [running(judge, ENDLESS_CASES) for _ in range(2)]
    for client in (service.tenant("other"), judge):
        assert client.run(shell_job("echo in between"))["stdout"] == "in between\n"
    assert [judge.state(job) for job in jobs] == ["running", "running"]


def test_a_job_that_paused_has_every_case_once_and_in_order(serve):
    service = serve("-j", 1)
    cases = [{"stdin": f"{number}\n", "expected_stdout": f"{number}\n"} for number in range(5)]
    clients = [service.tenant(name) for name in ("one", "two", "three")]
    jobs = [client.submit(shell_job("cat", cases=cases)) for client in clients]
    for client, job in zip(clients, jobs):
        result = client.result(job)
        assert result["verdict"] == "ok"
        assert [case["stdout"] for case in result["cases"]] == [case["stdin"] for case in cases]


def test_a_paused_job_can_be_cancelled_and_outlasts_a_restart(serve):
    service = serve("-j", 1)
    first, second = (service.tenant(name) for name in ("first", "second"))
    cancelled, kept = running(first, ENDLESS_CASES), running(second, ENDLESS_CASES)
    service.occupy(memory="64M")
    assert b"\nmayfly_memory_reserved_bytes %d\n" % (64 << 20) in service.get("/metrics").body
    assert first.delete(f"/v1/jobs/{cancelled}").json()["result"]["verdict"] == "cancelled"
    assert service.stop() == 0
    assert service.sql("SELECT verdict FROM jobs WHERE id = ?", kept) == [(None,)]


def test_draining_lets_a_paused_job_finish(serve):
    service = serve("-j", 1)
    job = running(service, shell_job("sleep 0.1", cases=[EMPTY_CASE] * 10))
    other = service.tenant("other")
    other.submit(shell_job("sleep 1"))
    eventually(lambda: count(service, "queued") == 0)
    service.process.send_signal(signal.SIGTERM)
    assert service.process.wait() == 0
    assert service.sql("SELECT verdict FROM jobs WHERE id = ?", job) == [("ok",)]


def test_paused_jobs_are_bounded_by_the_slots_and_by_max_running(serve):
    service = serve("-j", 1, policy={"tenants": {"single": {"max_running": 1}}})
    single, many = service.tenant("single"), service.tenant("many")
    ones, others = ([client.submit(ENDLESS_CASES) for _ in range(3)] for client in (single, many))
    many.await_state(others[1], "running")
    service.run(shell_job("sleep 0.2", cases=[EMPTY_CASE] * 6))
    assert [single.state(job) for job in ones] == ["running", "queued", "queued"]
    assert many.state(others[2]) == "queued"


def test_execs_and_jobs_do_not_wait_for_each_other(serve):
    service = serve("-j", 2, policy={"tenants": {"*": {"max_running": 2}}})
    busy, idle = Box.create(service), Box.create(service)
    for _ in range(2):
        service.await_state(sleeper(busy), "running")
    for _ in range(2):
        service.occupy(memory="64M")
    assert idle.sh("echo at once") == "at once\n"
    assert count(service, "running") == 4


def test_max_execs_bounds_one_tenant_and_its_sandboxes_take_turns(serve):
    service = serve(policy={"tenants": {"*": {"max_execs": 2, "max_queued": 2}}})
    acme = service.tenant("acme")
    first, second = Box.create(acme), Box.create(acme)
    jobs = [sleeper(box) for box in (first, first, first, second)]
    assert "max_queued" in acme.post(f"{first.path}/exec", FOREVER).refused(429, "quota_exceeded")
    assert Box.create(service.tenant("other")).sh("echo mine") == "mine\n"
    acme.delete(f"/v1/jobs/{jobs[0]}")
    acme.await_state(jobs[3], "running")
    assert acme.state(jobs[2]) == "queued"


def test_a_full_sandbox_holds_up_no_other(serve):
    service = serve("-j", 2)
    full, other = Box.create(service), Box.create(service)
    for _ in range(34):
        sleeper(full)
    assert other.sh("echo free") == "free\n"
    assert (count(service, "running"), count(service, "queued")) == (32, 2)


def test_execs_leave_descriptors_and_memory_for_other_tenants(serve):
    service = serve("-j", 1, through=["prlimit", "--nofile=256"])  # 8 places
    greedy, large = Box.create(service.tenant("greedy")), Box.create(service.tenant("large"))
    for _ in range(6):
        sleeper(greedy)
    assert (count(service, "running"), count(service, "queued")) == (4, 2)
    for _ in range(2):
        sleeper(large, stdin="x" * 9_000_000)
    assert (count(service, "running"), count(service, "queued")) == (5, 3)


def test_max_cases_denies_a_job_with_more(serve):
    service = serve(policy={"tenants": {"*": {"max_cases": 2}}})
    cases = [EMPTY_CASE] * 3
    denied = service.run(shell_job("", cases=cases))
    assert denied["verdict"] == "denied" and '"max_cases"' in denied["message"]
    assert service.run(shell_job("", cases=cases[:2]))["verdict"] == "ok"


def test_max_lifetime_denies_more_lowers_the_default_and_retires_older_sandboxes(serve):
    service = serve(policy={})
    older = Box.create(service)
    service.reload({"tenants": {"*": {"max_lifetime": "1s"}}})
    assert "max_lifetime" in service.post("/v1/sandboxes", {"lifetime": 2}).refused(403, "denied")
    box = Box.create(service)
    eventually(lambda: service.get(box.path).status == 404)
    eventually(lambda: "max_lifetime" in (older.exec(command="true").get("message") or ""))
