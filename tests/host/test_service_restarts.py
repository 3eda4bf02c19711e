"""Nothing is lost to SIGKILL or SIGTERM, SIGHUP reloads, and the database has a version."""
import os
import signal

import pytest

from support.command import complaint
from support.host import descendants, is_alive, read_proc
from support.policies import rule
from support.service import FOREVER, Reply, eventually, shell_job

PAUSED = "echo started; sleep 1000; echo finished"


def release(service):
    """Lets the one job that runs PAUSED go on."""
    (sleeper,) = eventually(lambda: [pid for pid in descendants(service.process.pid)
                                     if read_proc(pid, "comm") == "sleep\n"])
    os.kill(sleeper, signal.SIGKILL)


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_each_job_carries_on_as_its_state_allows(serve, ending):
    service = serve("-j", 2, policy={"rules": [rule("approve", match="risky")],
                                     "tenants": {"*": {"allow": ["a.test:443"]}}})
    done = service.run(shell_job("echo before"))
    offline, online = service.occupy(code=PAUSED), service.occupy(allow=["a.test:443"], id="mine")
    key, repeated = {"Idempotency-Key": "k"}, shell_job("echo 0", allow=["a.test:443"])
    held = service.submit(shell_job("echo risky"))
    queued = [service.submit(repeated, key), *(service.submit(shell_job(f"echo {number}"))
                                               for number in (1, 2))]
    sandboxes = descendants(service.process.pid)
    getattr(service, ending)()
    eventually(lambda: not any(map(is_alive, sandboxes)))
    service.start()

    assert service.result(done["job_id"]) == done
    result = service.result(online)
    assert (result["verdict"], result["id"]) == ("error", "mine")
    assert "network" in result["message"]
    assert [each["verdict"] for each in service.log() if each.get("job_id") == online] == ["error"]
    assert [service.result(job)["stdout"] for job in queued] == ["0\n", "1\n", "2\n"]
    starts = [service.get(f"/v1/jobs/{job}").json()["started"] for job in queued]
    assert starts == sorted(starts)
    assert service.submit(repeated, key) == queued[0]
    service.post("/v1/jobs", FOREVER, key).refused(409, "idempotency_conflict")
    release(service)
    assert service.result(offline)["stdout"] == "started\nfinished\n"
    assert service.state(held) == "pending_approval"
    service.post(f"/v1/approvals/{held}/approve").refused(403, "forbidden")
    service.tenant("default", "approver").post(f"/v1/approvals/{held}/approve").json()
    assert service.result(held)["stdout"] == "risky\n"


def test_an_approval_covers_one_start_and_starts_are_bounded(serve):
    service = serve("-j", 2, policy={"rules": [rule("approve", match="risky")]})
    approved = service.submit({**FOREVER, "env": {"KIND": "risky"}})
    service.tenant("default", "approver").post(f"/v1/approvals/{approved}/approve").json()
    assert next(service.events(approved))[0] == "stdout"
    doomed = service.occupy()
    service.kill()
    service.sql("UPDATE jobs SET starts = 10 WHERE id = ?", doomed)
    service.start()
    assert "each time" in service.result(doomed)["message"]
    service.await_state(approved, "pending_approval")


def test_a_held_run_code_request_is_dropped_with_its_code(serve):
    service = serve(policy={"rules": [rule("approve")]})
    waiting = service.send("POST", "/run_code", {"language": "bash", "code": "# passing-secret"})
    eventually(lambda: service.get("/v1/approvals").json()["approvals"])
    service.kill()
    waiting.close()
    service.start()
    assert service.get("/v1/approvals").json()["approvals"] == []
    eventually(lambda: not service.traces("passing-secret"))


def test_sigterm_lets_running_jobs_finish_and_starts_no_more(serve):
    service = serve("-j", 1)
    running = service.occupy(code=PAUSED)
    events = service.events(running)
    next(events)
    waiting = service.send("POST", "/v1/jobs?wait=true", shell_job("echo later"))
    eventually(lambda: service.get("/v1/jobs?state=queued").json()["jobs"])
    service.process.terminate()
    service.await_event("draining")
    service.post("/v1/jobs", shell_job("")).refused(503, "unavailable")
    release(service)
    assert list(events)[-1][1]["stdout"] == "started\nfinished\n"
    reply = Reply(waiting.getresponse())
    assert "after the restart" in reply.refused(503, "unavailable")
    assert service.process.wait() == 0
    assert service.sql("SELECT state, starts FROM jobs ORDER BY number") == [
        ("done", 1), ("queued", 0)]
    service.start()
    job = service.get(reply.headers["Location"] + "?wait=true").json()
    assert job["result"]["stdout"] == "later\n"


def test_draining_ends_at_its_timeout(serve):
    service = serve("--drain-timeout", "100ms")
    service.occupy()
    service.process.terminate()
    assert service.process.wait() == 0
    assert service.sql("SELECT state, verdict FROM jobs") == [("running", None)]


def test_sighup_reloads_the_policy_for_waiting_jobs_too(serve):
    service = serve("-j", 2, policy={"tenants": {"*": {"max_running": 1}}})
    running, waiting = service.occupy(), service.submit(shell_job("echo banned"))
    assert service.reload({"rules": [rule("deny", match="banned|sleep")]}) == "policy_reloaded"
    assert service.result(waiting)["verdict"] == "denied"
    assert service.reload({"rulez": []}) == "policy_reload_failed"
    assert service.run(shell_job("echo banned"))["verdict"] == "denied"
    assert service.reload({}) == "policy_reloaded"
    assert service.run(shell_job("echo banned"))["verdict"] == "ok"
    assert service.state(running) == "running"


def test_a_key_is_bounded_and_goes_with_its_job(serve):
    service = serve()
    for key in ("", "k" * 256):
        service.post("/v1/jobs", FOREVER, {"Idempotency-Key": key}).refused(400, "bad_request")
    key = {"Idempotency-Key": "k" * 255}
    first = service.submit(shell_job(""), key)
    service.result(first)
    service.delete(f"/v1/jobs/{first}")
    assert service.submit(shell_job("echo other"), key) != first


def test_a_database_from_a_later_release_is_refused_and_left_alone(serve, fresh_mayfly):
    path = fresh_mayfly.home / "service/service.db"
    service = serve(mayfly=fresh_mayfly)
    assert service.sql("PRAGMA user_version") == [(3,)]
    assert service.sql("PRAGMA journal_mode") == [("wal",)]
    service.stop()
    service.sql("PRAGMA user_version = 4")
    for content, words in ((path.read_bytes(), "upgrade Mayfly"), (b"junk" * 2000, "database")):
        path.write_bytes(content)
        for command in (["serve", "--isolation", "container"], ["token", "add", "acme"]):
            assert words in complaint(fresh_mayfly(command))
        assert path.read_bytes() == content
