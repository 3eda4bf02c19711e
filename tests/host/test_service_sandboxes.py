"""/v1/sandboxes at the container level. Forks and snapshots are in tests/vm/test_service.py."""
import json
import os
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.command import MIB
from support.host import read_proc
from support.openapi import described  # noqa: F401
from support.service import eventually
from support.service_sandboxes import SMALL, Box, tidy  # noqa: F401


def ids(client):
    return [each["id"] for each in client.get("/v1/sandboxes").json()["sandboxes"]]


def test_a_sandbox_keeps_its_settings_files_and_variables_until_it_is_deleted(serve):
    service = serve("--pids", 99)
    box = Box.create(service, env={"WHO": "me"}, files={"first": "1"}, idleTimeout="1h")
    assert service.get(box.path).json() == box.description
    wanted = {"memory_bytes": 64 * MIB, "pids": 99, "idle_timeout": 3600, "tenant": "default"}
    assert wanted.items() <= box.description.items() and "keeper_pid" not in box.description
    assert service.get("/v1/sandboxes").json() == {"sandboxes": [box.description]}
    assert box.sh("echo $WHO; cat first") == "me\n1"
    box.exec("?keep=true", code="x = 6")
    result = box.exec(code="print(x * 7)", keep=True, id=1, meta=[2**64])
    assert (result["stdout"], result["id"], result["meta"]) == ("42\n", "1", [2**64])
    assert box.exec(command="sleep 1000", timeout=0.1)["verdict"] == "timeout"
    assert box.exec("?detach=true", command="echo up >up; sleep 1000")["verdict"] == "ok"
    eventually(lambda: service.get(f"{box.path}/files/up").body == b"up\n")

    running = service.post(f"{box.path}/exec?wait=false",
                           {"command": ">began; sleep 1000"}).json(202)["job_id"]
    eventually(lambda: service.get(f"{box.path}/files/began").status == 200)
    assert service.delete(box.path).status == 204
    assert service.result(running)["verdict"] == "cancelled"
    service.delete(box.path).refused(404, "not_found")
    assert ids(service) == []


def test_a_repeated_idempotency_key_runs_an_exec_once(serve):
    service = serve()
    box, other = Box.create(service), Box.create(service)
    job, key = {"command": "echo once >>log"}, {"Idempotency-Key": "k"}
    assert len({service.post(f"{box.path}/exec", job, key).body for _ in range(2)}) == 1
    assert box.read("log") == b"once\n"
    service.post(f"{other.path}/exec", job, key).refused(409, "idempotency_conflict")


def test_files_keep_every_byte_under_any_name(serve):
    service = serve()
    box = Box.create(service, memory="256M", max_output="1K")
    large = random.randbytes(20 * MIB)
    for name, content in [("empty", b""), ("a/b/%C3%A9%20%3F+:", b"\0\xff"), ("large", large),
                          ("/tmp/x", b"old"), ("%2Ftmp/x", b"new")]:
        box.write(name, content)
        assert box.read(name) == content
    assert box.sh("cat /tmp/x; ls a/b; echo more >>empty; rm a/b/*") == "newé ?+:\n"

    box.sh("mkfifo pipe; touch closed; chmod 0 closed")
    files = f"{box.path}/files"
    assert "missing" in service.get(f"{files}/missing").refused(404, "not_found")
    assert "folder" in service.get(f"{files}/a").refused(400, "bad_request")
    assert "folder" in service.put(f"{files}/a/", b"").refused(400, "bad_request")
    assert "/job/a" in service.put(f"{files}/a", b"").refused(400, "bad_request")
    assert "/job/empty" in service.put(f"{files}/empty/below", b"").refused(400, "bad_request")
    assert "pipe" in service.get(f"{files}/pipe").refused(404, "not_found")
    assert service.get(f"{files}/closed").json(404)["error"]["errno"] == "EACCES"
    assert service.get(f"{files}/closed?user=1000").json(403)["error"]["errno"] == "EACCES"
    assert "disk" in service.put(f"{files}/huge", bytes(145 * MIB)).refused(413, "too_large")
    assert box.read("empty") == b"more\n"


def test_mistakes_are_named_and_leave_no_sandbox(serve):
    service = serve(policy={"rules": [{"name": "no-miners", "match": "xmrig", "action": "deny"}]})
    for body, status, code, words in [
            (b"{", 400, "bad_request", "not JSON"),
            ({"memroy": "1G"}, 400, "bad_request", "memory"),
            ({"lifetime": "soon"}, 400, "bad_request", "lifetime"),
            ({"code": "1"}, 400, "bad_request", "/exec"),
            ({"image": "nothing"}, 404, "not_found", "nothing"),
            ({"from": "nothing"}, 404, "not_found", "nothing"),
            ({"tenant": "other"}, 403, "forbidden", "tenant"),
            ({"allow": ["packages.example:443"]}, 403, "denied", "packages.example"),
            ({"files": {"a": "xmrig"}}, 403, "denied", "no-miners")]:
        assert words in service.post("/v1/sandboxes", body).refused(status, code)
    assert ids(service) == []

    box = Box.create(service)
    for route, body, code, words in [("exec", {}, "invalid_job", "command"),
                                     ("exec?keep=maybe", {"code": "1"}, "bad_request", "keep"),
                                     ("fork", {"cpus": 2}, "bad_request", "cpus"),
                                     ("fork", {}, "bad_request", "microvm"),
                                     ("snapshot", {}, "bad_request", "name"),
                                     ("snapshot", {"name": "../a"}, "bad_request", "name"),
                                     ("snapshot", {"name": "a"}, "bad_request", "microvm")]:
        assert words in service.post(f"{box.path}/{route}", body).refused(400, code)
    assert "no-miners" in service.put(f"{box.path}/files/a", b"xmrig").refused(403, "denied")
    assert box.exec(command="xmrig")["verdict"] == "denied"
    assert ids(service) == [box.id]


def test_a_sandbox_cannot_be_weaker_than_the_service(serve):
    reply = serve(isolation="gvisor").post("/v1/sandboxes", {"isolation": "container"})
    assert "gvisor" in reply.refused(403, "denied")


@pytest.mark.parametrize("role", ["user", "approver"])
def test_another_tenants_sandbox_is_like_one_that_never_was(serve, role):
    service = serve()
    box, stranger = Box.create(service.tenant("acme")), service.tenant("other", role)
    box.write("secret", b"1")
    unknown = "f" * len(box.id)
    for method, rest, body in [("GET", "", None), ("DELETE", "", None),
                               ("POST", "/exec", {"command": "rm secret"}), ("POST", "/fork", {}),
                               ("POST", "/snapshot", {"name": "a"}),
                               ("GET", "/files/secret", None), ("PUT", "/files/secret", b"2")]:
        said = [stranger.request(method, f"/v1/sandboxes/{id}{rest}", body)
                .refused(404, "not_found").replace(id, "ID") for id in (box.id, unknown)]
        assert said[0] == said[1]
    assert (ids(stranger), ids(service), ids(service.using(tenant="acme"))) == ([], [], [box.id])
    assert box.read("secret") == b"1"


def test_the_quota_of_sandboxes_holds_against_requests_at_once(serve):
    service = serve(policy={"tenants": {"acme": {"max_sandboxes": 2}}})
    acme = service.tenant("acme")
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: acme.post("/v1/sandboxes", SMALL), range(6)))
    assert sorted(reply.status for reply in replies) == [201] * 2 + [429] * 4
    first = f"/v1/sandboxes/{ids(acme)[0]}"
    for refusal in (acme.post("/v1/sandboxes", SMALL), acme.post(f"{first}/fork")):
        assert "max_sandboxes" in refusal.refused(429, "quota_exceeded")
        assert int(refusal.headers["Retry-After"]) > 0
    Box.create(service.tenant("other"))
    assert acme.delete(first).status == 204
    Box.create(acme)


def test_a_sandbox_keeps_a_bounded_env(serve):
    service = serve()
    env = {f"V{number}": "x" * 100_000 for number in range(11)}
    assert "1M" in service.post("/v1/sandboxes", {"env": env}).refused(400, "bad_request")
    del env["V10"]
    assert Box.create(service, env=env).sh("echo ${#V9}") == "100000\n"


def test_the_list_follows_the_command_line_and_killed_keepers(serve, mayfly):
    service = serve()
    first = Box.create(service).id
    made = mayfly("create", "--json", "--isolation", "container")
    second = json.loads(made.stdout)
    third = Box.create(service)
    assert ids(service) == [first, second["id"], third.id]
    assert service.get("/v1/sandboxes").json()["sandboxes"][2] == third.description
    mayfly("rm", first)
    assert ids(service) == [second["id"], third.id]
    os.kill(second["keeper_pid"], signal.SIGKILL)
    eventually(lambda: ids(service) == [third.id])
    service.delete(third.path)
    shutil.rmtree(mayfly.home / "sandboxes")
    last = Box.create(service).id
    assert ids(service) == [last]


def test_a_large_record_of_an_earlier_release_is_read_only_once(serve, mayfly):
    service = serve(policy={"tenants": {"*": {"max_sandboxes": 1}}})
    large, other = service.tenant("large"), service.tenant("other")
    box = Box.create(large)
    path = mayfly.home / f"sandboxes/{box.id}.json"
    record = json.loads(path.read_text())
    record["env"] += [f"V{number}={'x' * 100_000}" for number in range(15)]
    path.write_text(json.dumps(record))
    service.kill()
    service.start()
    large, other = service.tenant("large"), service.tenant("other")
    assert ids(large) == [box.id]

    def bytes_read():
        return int(read_proc(service.process.pid, "io").split()[1])
    before = bytes_read()
    mine = Box.create(other)
    assert ids(other) == [mine.id] and mine.sh("echo hi") == "hi\n"
    assert b"\nmayfly_sandboxes 2\n" in service.get("/metrics").body
    large.post("/v1/sandboxes").refused(429, "quota_exceeded")
    eventually(lambda: service.sql("SELECT * FROM sandbox_meters WHERE id = ?", mine.id))
    assert bytes_read() - before < path.stat().st_size
    box.client = large
    box.write("file", b"still works")
    assert box.sh("cat file; echo ${#V14}") == "still works100000\n"


def test_sandboxes_fit_the_hosts_memory(serve):
    service = serve("--host-memory", "256M", "--memory", "64M")
    box = Box.create(service, memory="160M")
    assert "memory" in service.post("/v1/sandboxes", SMALL).refused(429, "quota_exceeded")
    assert service.run({"command": "true"})["verdict"] == "ok"
    service.delete(box.path)
    Box.create(service)


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_sandboxes_and_their_quota_outlive_the_daemon(serve, ending):
    service = serve(policy={"tenants": {"*": {"max_sandboxes": 1}}})
    box = Box.create(service)
    box.write("note", b"kept")
    box.exec(code="x = 42", keep=True)
    getattr(service, ending)()
    service.start()
    assert service.get(box.path).json() == box.description
    assert (box.read("note"), box.exec(code="print(x)", keep=True)["stdout"]) == (b"kept", "42\n")
    service.post("/v1/sandboxes", SMALL).refused(429, "quota_exceeded")
