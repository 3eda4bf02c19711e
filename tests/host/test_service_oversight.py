"""Named tokens, reviewers, notices, the audit routes and the stop button."""
import json
import logging
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mayfly import run
from support.command import complaint
from support.openapi import described  # noqa: F401
from support.package import use_package
from support.policies import set_policy
from support.service import eventually, shell_job

POLICY = {"rules": [{"name": "risky", "match": "rm -rf", "action": "approve",
                     "message": "Ask <!here>"}]}
RISKY = shell_job("echo é; : rm -rf secret-folder", meta={"turn": 3})


def person(service, role, name, tenant="acme"):
    return service.tcp.using(token=service.token(tenant, role, "--name", name))


def test_a_reviewer_sees_and_decides_and_does_nothing_else(serve):
    service = serve(policy=POLICY)
    sender, reviewer = person(service, "user", "Agent"), person(service, "reviewer", "Réviseur")
    job_id = sender.submit(RISKY)
    held = reviewer.get(f"/v1/approvals/{job_id}").json()
    [rule] = held["rules"]
    assert held["submitter"].startswith("Agent (token:") and held["meta"] == {"turn": 3}
    assert (rule["message"], rule["match"]) == ("Ask <!here>", {
        "in": "the code", "offset": 11, "size": 6, "before": "echo é; : ", "text": "rm -rf",
        "after": " secret-folder"})
    assert "job" not in reviewer.get("/v1/approvals?brief=true").json()["approvals"][0]
    for reply in (reviewer.post("/v1/jobs", RISKY), reviewer.delete(f"/v1/jobs/{job_id}"),
                  reviewer.post("/v1/sandboxes"), reviewer.get("/v1/audit"),
                  sender.get(f"/v1/approvals/{job_id}")):
        reply.refused(403, "forbidden")
    reviewer.post(f"/v1/approvals/{job_id}/deny", {"reason": "no"}).json()
    assert "Réviseur (token:" in sender.result(job_id)["message"]
    outcome = reviewer.get(f"/v1/approvals/{job_id}").json()
    assert (outcome["state"], outcome["reason"], outcome["by"][:8]) == ("denied", "no", "Réviseur")
    stranger = person(service, "reviewer", "Other", tenant="other")
    stranger.get(f"/v1/approvals/{job_id}").refused(404, "not_found")


def test_a_reviewers_token_is_no_key_for_e2b(serve):
    service = serve()
    key = service.token("acme", "reviewer", "--e2b")
    connection = service.tcp.send("POST", "/sandboxes", {"templateID": "base"}, {"X-API-Key": key})
    assert connection.getresponse().status == 403


def test_a_token_expires_and_its_name_hides_nothing(serve, mayfly):
    service = serve()
    lasting, brief = (service.token("acme", "user", "--expires", time) for time in ("30d", "1ms"))
    assert service.tcp.using(token=lasting).get("/v1/me").json()["expires"]
    assert "expired" in service.tcp.using(token=brief).get("/v1/me").refused(401, "unauthorized")
    assert len(json.loads(mayfly("token", "ls", "--json").stdout)) == 1
    for name in ("a\nb", "a\u202e", "x" * 65):
        assert "hidden character" in complaint(mayfly("token", "add", "acme", "--name", name))


def test_a_tenant_searches_only_its_own_records(serve, fresh_mayfly):
    service = serve(mayfly=fresh_mayfly, policy={"rules": [{"name": "all", "action": "deny"}]})
    acme, other = service.tenant("acme"), service.tenant("acme2")
    for number in range(3):
        acme.run(shell_job("", id=f"Émile-{number}"))
        other.run(shell_job("", id='Émile", "tenant": "acme"'))
    records, cursor = [], ""
    while cursor is not None:
        page = acme.get(f"/v1/audit?q=%C3%89MILE&limit=2{cursor}").json()
        records += page["records"]
        cursor = page["next_cursor"] and f"&cursor={page['next_cursor']}"
    assert [each["label"][-1] for each in records if each["event"] == "job"] == ["2", "1", "0"]
    assert {(each["tenant"], "seq" in each) for each in records} == {("acme", False)}
    assert acme.get("/v1/audit?q=seq").json()["records"] == []
    assert acme.get("/v1/audit/verify").json() == {"intact": True}
    log = fresh_mayfly.home / "audit.jsonl"
    log.write_text(log.read_text().replace("mile-1", "mile-7"))
    assert acme.get("/v1/audit/verify").json() == {"intact": False}
    assert "edited" in service.get("/v1/audit/verify").json()["damage"]


def test_the_overview_counts_only_the_callers_jobs(serve):
    service = serve(policy=POLICY)
    acme = service.tenant("acme")
    acme.submit(RISKY)
    done = acme.run(shell_job("false"))["job_id"]
    assert acme.post(f"/v1/jobs/{done}/cancel").status == 204 and acme.state(done) == "done"
    for client, count in ((acme, 1), (service, 1), (service.tenant("other"), 0)):
        overview = client.get("/v1/overview").json()
        failed = sum(hour["verdicts"].get("failed", 0) for hour in overview["hours"])
        assert (overview["queue"]["pending_approval"], failed) == (count, count)


@pytest.fixture
def webhook():
    """Refuses its first post."""
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200 if server.has_refused else 503)
            self.end_headers()
            if server.has_refused:
                server.posts.put((self.headers["Content-Type"], body))
            server.has_refused = True

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.has_refused = queue.Queue(), False
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        yield server


def test_a_hold_is_posted_logged_and_counted(serve, webhook):
    service = serve("--notify", webhook.url, "--public-url", "https://mayfly.test/", policy=POLICY)
    job_id = service.submit(RISKY)
    assert service.run(shell_job("true"))["verdict"] == "ok"  # while the receiver hangs
    webhook.handle_request()
    webhook.handle_request()
    kind, body = webhook.posts.get_nowait()
    assert kind == "application/json" and "secret-folder" not in body["text"]
    assert body["text"].endswith(
        f'"risky". Ask &lt;!here&gt;\nhttps://mayfly.test/console/#/approvals/{job_id}')
    assert service.await_event("job_held")["job_id"] == job_id
    metrics = service.get("/metrics").body.decode()
    assert "jobs_held_total 1\n" in metrics and "notify_failures_total 0\n" not in metrics


@pytest.mark.parametrize("is_remote", [True, False])
def test_the_python_package_says_that_it_is_waiting(serve, mayfly, monkeypatch, caplog, is_remote):
    set_policy(mayfly, **POLICY)
    service = serve()
    use_package(mayfly.using(MAYFLY_ISOLATION="container"), monkeypatch)
    where = {"url": service.url, "token": service.token("acme")} if is_remote else {}
    caplog.set_level(logging.WARNING, "mayfly")

    def approve():
        [message] = eventually(lambda: caplog.messages)
        mayfly("approve", message.split()[2])

    threading.Thread(target=approve).start()
    assert run(RISKY["code"], lang="sh", **where).stdout == "é\n"
    assert caplog.messages[0].endswith("is waiting for approval")
