"""A sandbox's processes and files over HTTP, and how sandboxes are admitted."""
import io
import tarfile

from support.openapi import described  # noqa: F401
from support.policies import rule
from support.service import Reply, eventually
from support.service_sandboxes import SMALL, Box, tidy  # noqa: F401


def test_a_process_outlives_the_service_and_is_followed_from_an_offset(serve):
    service = serve()
    box = Box.create(service, labels={"task": "7"})
    Box.create(service)
    job = {"command": "printf one; cat; exit 3", "open_stdin": True}
    process = f"{box.path}/processes/{service.post(f'{box.path}/processes', job).json()['pid']}"
    assert next(service.stream(f"{process}/events")) == ("stdout", {"text": "one"})
    service.kill()
    service.start()
    assert service.get("/v1/sandboxes?label=task=7").json()["sandboxes"][0]["id"] == box.id
    assert service.get(f"{process}?timeout=10ms").json()["state"] == "running"
    assert service.post(f"{process}/stdin?close=true", b"two").status == 204
    output, (name, end) = service.stream(f"{process}/events?stdout_offset=3")
    assert (output, name, end["exit_code"]) == (("stdout", {"text": "two"}), "end", 3)
    assert len(service.get(f"{box.path}/processes").json()["processes"]) == 1
    service.post(f"{process}/signal", {"signal": "TERM"}).refused(409, "conflict")
    assert "microvm" in service.post(f"{box.path}/pause").refused(400, "bad_request")

    other = service.tenant("other")
    for route in ("processes", "contexts", "list/.", "stat/.", "watch/.", "archive/."):
        other.get(f"{box.path}/{route}").refused(404, "not_found")
    for route in ("pause", "resume", "mkdir/a", "move/out?to=b"):
        other.post(f"{box.path}/{route}").refused(404, "not_found")


def archive_of(*names):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name))
    return file.getvalue()


def test_an_archive_stays_in_its_folder_and_passes_the_rules(serve):
    service = serve(policy={"rules": [
        {"name": "no-keys", "match": "id_rsa", "in": ["files"], "action": "deny"}]})
    box = Box.create(service)
    route = f"{box.path}/archive/in"
    service.put(route, archive_of("../escaped")).refused(400, "bad_request")
    service.put(route, b"not an archive" * 100).refused(400, "bad_request")
    service.put(route, archive_of("fine", "id_rsa")).refused(403, "denied")
    assert service.put(route, archive_of("./a/b")).status == 204
    service.post(f"{box.path}/move/in/a/b?to=id_rsa").refused(403, "denied")
    files = service.get(f"{box.path}/list/.?depth=3").json()["files"]
    assert [each["path"] for each in files] == ["/job/in", "/job/in/a", "/job/in/a/b", "/job/out"]


def test_sandboxes_are_admitted_by_the_stated_overcommit(serve):
    def admitted(*options):
        service = serve("--host-memory", "320M", "--memory", "64M", *options)
        while (reply := service.post("/v1/sandboxes", SMALL)).status == 201:
            pass
        assert reply.json(429)["error"]["quota"] == "host_memory"
        boxes = service.get("/v1/sandboxes").json()["sandboxes"]
        for box in boxes:
            service.delete(f"/v1/sandboxes/{box['id']}")
        service.stop()
        return len(boxes)

    assert (admitted(), admitted("--overcommit", 4)) == (4, 16)


def test_a_huge_header_is_refused(serve):
    service = serve()
    holes = b"1000000\n" + b"0\n0\n" * 1000000
    member = tarfile.TarInfo("sparse")
    member.size = len(holes)
    member.pax_headers = {f"GNU.sparse.{key}": value for key, value in [
        ("major", "1"), ("minor", "0"), ("name", "a"), ("realsize", "0")]}
    body = member.tobuf(tarfile.PAX_FORMAT) + holes + bytes(10240)
    service.put(f"{Box.create(service).path}/archive/in", body).refused(400, "bad_request")


def test_an_upload_keeps_to_max_storage(serve):
    service = serve(policy={"tenants": {"*": {"max_storage": "1M"}}})
    box = Box.create(service, disk="1G")
    reply = service.put(f"{box.path}/files/big", bytes(129 << 20))
    assert "max_storage" in reply.refused(413, "too_large")


def test_a_jobs_own_input_leaves_no_way_in_for_more(serve):
    service = serve()
    box = Box.create(service)
    job = {"command": "until [ -e go ]; do sleep .05; done; wc -c", "stdin": "x" * (4 << 20)}
    job_id = service.post(f"{box.path}/exec?detach=true&wait=false", job).json(202)["job_id"]
    [found] = eventually(lambda: service.get(f"{box.path}/processes").json()["processes"])
    process = f"{box.path}/processes/{found['pid']}"
    assert service.post(f"{process}/stdin", b"more").json(400)["error"]["errno"] == "EBADF"
    box.write("go", b"")
    assert service.result(job_id)["pid"] == found["pid"]
    assert service.get(f"{process}?wait=true").json()["stdout"] == f"{4 << 20}\n"


def test_extending_does_not_pass_an_approved_lifetime(serve):
    service = serve(policy={"rules": [rule("approve", when={"operation": ["create"]})]})
    user = service.tenant("default")
    creating = user.send("POST", "/v1/sandboxes", {**SMALL, "lifetime": "1h"})
    [held] = eventually(lambda: service.get("/v1/approvals").json()["approvals"])
    service.post(f"/v1/approvals/{held['id']}/approve").json()
    box = Box(service, Reply(creating.getresponse()))
    assert "1h" in service.post(f"{box.path}/extend", {"time": "2h"}).refused(403, "denied")
    service.post(f"{box.path}/extend", {"time": "10m"}).json()


def test_each_detached_process_has_its_own_cpu_limit(serve):
    service = serve(policy={"tenants": {"*": {"max_cpu_time": "100ms"}}})
    box = Box.create(service)
    spin = "while :; do :; done"
    pids = [box.exec("?detach=true", command=spin, cpu_time="100ms")["pid"] for _ in range(3)]
    assert [service.get(f"{box.path}/processes/{pid}?wait=true").json()["verdict"]
            for pid in pids] == ["cpu_limit"] * 3


def test_followers_leave_room_for_other_calls_and_are_told_of_a_stop(serve):
    service = serve()
    box = Box.create(service)
    pid = box.exec("?detach=true", command="echo up; sleep 1000")["pid"]
    route = f"{box.path}/processes/{pid}/events"
    streams = [service.stream(route) for _ in range(90)]
    assert all(next(each) for each in streams)
    assert service.get(route).json(429)["error"]["quota"] == "streams"
    assert box.sh("echo fine") == "fine\n"
    service.process.terminate()
    assert next(streams[0]) == ("error", {
        "code": "unavailable",
        "message": "the service is stopping: the sandbox and its processes run on"})
    assert service.process.wait() == 0
