"""Quotas, and sharing the slots, the memory and the connections between tenants."""
import contextlib
from concurrent.futures import ThreadPoolExecutor

from support.command import MIB
from support.policies import rule
from support.service import FOREVER, Reply, eventually, shell_job


def at_once(client, job, count):
    """Returns how many were accepted. The rest must have met a quota."""
    with ThreadPoolExecutor(count) as pool:
        replies = list(pool.map(lambda _: client.post("/v1/jobs", job), range(count)))
    refused = [reply.refused(429, "quota_exceeded") for reply in replies if reply.status != 202]
    return count - len(refused)


def test_quotas_on_jobs_hold_against_requests_at_once(serve):
    service = serve("-j", 3, policy={"tenants": {"*": {"max_running": 1, "max_queued": 2},
                                                 "eager": {"max_running": 1, "max_queued": 0}}})
    acme, eager = service.tenant("acme"), service.tenant("eager")
    running = acme.occupy()
    assert at_once(acme, shell_job(""), 12) == 2
    assert at_once(eager, FOREVER, 12) == 1
    assert service.tenant("other").run(shell_job(""))["verdict"] == "ok"
    jobs = acme.get("/v1/jobs").json()["jobs"]
    assert [job["state"] for job in jobs] == ["queued", "queued", "running"]
    key = {"Idempotency-Key": "refused at first"}
    assert "max_queued" in acme.post("/v1/jobs", FOREVER, key).refused(429, "quota_exceeded")
    acme.delete(f"/v1/jobs/{running}")
    acme.result(jobs[0]["job_id"])
    acme.submit(shell_job(""), key)


def test_a_refusal_names_its_quota_for_programs(serve):
    service = serve(policy={"tenants": {"*": {"max_storage": "1K", "max_sandboxes": 0}}})
    for path, body, quota in [("/v1/jobs", shell_job("#" * 2000), "max_storage"),
                              ("/v1/sandboxes", {}, "max_sandboxes")]:
        assert service.post(path, body).json(429)["error"]["quota"] == quota


def test_a_ceiling_on_memory_does_not_raise_what_a_job_reserves(serve, cgroups):
    service = serve("-j", 2, "--host-memory", "2G", policy={"tenants": {"*": {"max_memory": "2G"}}})
    service.occupy(memory="16M")
    assert service.sql("SELECT memory_bytes FROM jobs") == [(16 * MIB,)]
    assert service.run(shell_job("", memory="16M"))["verdict"] == "ok"


def test_storage_counts_waiting_jobs_and_results_until_they_are_erased(serve):
    service = serve("-j", 1, policy={"tenants": {"*": {"max_storage": "100K"}}})
    acme, other = service.tenant("acme"), service.tenant("other")
    result = acme.run(shell_job("yes | head -c 200000"))
    assert len(result["stdout"]) == 200000
    assert "max_storage" in acme.post("/v1/jobs", shell_job("")).refused(429, "quota_exceeded")
    other.occupy()
    acme.delete(f"/v1/jobs/{result['job_id']}")
    assert at_once(acme, shell_job("#" * 40000), 12) == 2


def test_a_newcomer_gets_the_next_slot_past_500_queued_jobs(serve):
    service = serve("-j", 1)
    flood, newcomer = service.tenant("flood"), service.tenant("newcomer")
    running = flood.occupy()
    queued = [flood.submit(FOREVER) for _ in range(500)]
    first, second = newcomer.submit(FOREVER), newcomer.submit(FOREVER)
    # From then on they take turns, each in its own order.
    turns = [(flood, running), (newcomer, first), (flood, queued[0]), (newcomer, second),
             (flood, queued[1])]
    for client, job in turns:
        assert eventually(lambda: service.sql("SELECT id FROM jobs WHERE state = 'running'")) == [
            (job,)]
        client.delete(f"/v1/jobs/{job}")


def test_jobs_are_admitted_as_far_as_the_hosts_memory_goes(serve, cgroups):
    service = serve("-j", 4, "--host-memory", "512M", "--memory", "64M")
    service.post("/v1/jobs", shell_job("", memory="513M")).refused(400, "invalid_job")
    first = service.occupy(memory="256M")
    service.occupy(memory="128M")
    large, small = service.submit({**FOREVER, "memory": "256M"}), service.submit(shell_job(""))
    assert b"\nmayfly_memory_reserved_bytes %d\n" % (384 * MIB) in service.get("/metrics").body
    assert (service.state(large), service.state(small)) == ("queued", "queued")
    service.delete(f"/v1/jobs/{first}")
    assert service.result(small)["verdict"] == "ok"
    service.await_state(large, "running")


def test_one_tenant_cannot_take_every_connection(serve):
    service = serve("-j", 2, through=["prlimit", "--nofile=384"])  # 64 connections
    greedy, other = service.tenant("greedy"), service.tenant("other")
    job = greedy.occupy()
    streams = []
    # No other request comes between these, because it would count until its thread had ended.
    while (stream := greedy.send("GET", f"/v1/jobs/{job}/events").getresponse()).status == 200:
        assert stream.headers["Content-Type"] == "text/event-stream"
        assert b"event: stdout\n" in stream
        streams.append(stream)
    assert "share" in Reply(stream).refused(503, "unavailable")
    assert 40 < len(streams) <= 48
    assert other.run(shell_job(""))["verdict"] == "ok"
    streams.clear()
    eventually(lambda: greedy.get("/v1/jobs").status == 200)


def test_silent_strangers_are_pushed_out(serve):
    service = serve("--client-timeout", "1h", through=["prlimit", "--nofile=384"])
    acme, silent = service.tenant("acme"), []

    def is_served():
        # On a busy host, those that were pushed out can still fill the limit for a moment.
        with contextlib.suppress(ConnectionError):
            return acme.get("/v1/jobs").json()

    for _ in range(100):
        silent.append(service.tcp.connect())
        eventually(is_served)
    assert silent[0].recv(1) == b""


def test_one_tenant_cannot_fill_the_disk_with_unfinished_bodies(serve):
    service = serve()
    greedy, other = service.tenant("greedy"), service.tenant("other")
    body = b" " * MIB
    uploads = []
    # A probe may take the room that the last upload needed, so there can be more than 32.
    while greedy.post("/v1/jobs", body).status != 429:
        assert len(uploads) < 100
        with contextlib.suppress(ConnectionError):
            uploads.append(greedy.send("POST", "/v1/jobs", body, {"Content-Length": str(64 * MIB)}))
    assert len(uploads) >= 32
    other.post("/v1/jobs", body).refused(400, "invalid_job")
    for upload in uploads:
        upload.close()
    eventually(lambda: greedy.post("/v1/jobs", body).status == 400)


def test_one_tenant_cannot_take_all_the_memory_for_large_bodies(serve, cgroups):
    service = serve("--memory", "64M", "--host-memory", "8G",
                    policy={"rules": [rule("approve", when={"operation": "create"})]})
    greedy, padding = service.tenant("greedy"), b" " * 2 * MIB
    held = [greedy.send("POST", "/v1/sandboxes", b"{}" + padding) for _ in range(4)]
    eventually(lambda: len(service.get("/v1/approvals").json()["approvals"]) == len(held))
    assert service.tenant("other").run(b'{"command": "true"}' + padding)["verdict"] == "ok"
