"""What one tenant's output, files and bodies cost the daemon, and cost other tenants."""
import base64
import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor

from support.command import MIB
from support.host import peak_memory, private_memory, status_bytes
from support.marks import slow
from support.policies import rule
from support.service import Reply, eventually, shell_job
from support.service_sandboxes import Box, tidy  # noqa: F401

NULS = "head -c {0} /dev/zero; head -c {0} /dev/zero >&2"


class Growth:
    """How far the daemon's resident memory has ever been above what it was at the start."""

    def __init__(self, service):
        service.run({"command": "true"})
        self.pid = service.process.pid
        self.start = status_bytes(self.pid, "VmRSS")

    @property
    def peak(self):
        return peak_memory(self.pid) - self.start


def nameless_bytes(service):
    """The disk that the daemon holds in files with no name."""
    total = 0
    for entry in os.scandir(f"/proc/{service.process.pid}/fd"):
        try:
            if "/scratch/" in os.readlink(entry):
                total += os.stat(entry).st_blocks * 512
        except FileNotFoundError:
            pass
    return total


def test_output_and_files_take_no_memory(serve):
    service = serve()
    growth = Growth(service)
    result = service.run(shell_job(NULS.format("8m") + "; head -c 8m /dev/zero >/job/out/f"))
    assert result["stdout"] == result["stderr"] == "\0" * 8 * MIB
    assert base64.b64decode(result["files_base64"]["f"]) == bytes(8 * MIB)
    assert growth.peak < 8 * MIB
    eventually(lambda: nameless_bytes(service) == 0)


def test_run_code_takes_no_memory(serve):
    service = serve()
    growth = Growth(service)
    reply = service.post("/run_code", {
        "language": "bash", "code": NULS.format("4m") + "; head -c 8m /dev/zero >f",
        "fetch_files": ["f", "missing", "/job/f", "f"]}).json()
    assert reply["run_result"]["stdout"] == reply["run_result"]["stderr"] == "\0" * 4 * MIB
    assert {name: base64.b64decode(text) for name, text in reply["files"].items()} == {
        "f": bytes(8 * MIB), "/job/f": bytes(8 * MIB)}
    assert growth.peak < 8 * MIB
    assert service.sql("SELECT count(*) FROM jobs") == [(1,)]  # that of Growth


def test_a_reply_to_run_code_that_is_given_up_is_erased(serve):
    service = serve()
    connection = service.send("POST", "/run_code", {"language": "bash", "code": NULS.format("1m")})
    response = connection.getresponse()
    assert service.sql("SELECT count(*) FROM jobs") == [(1,)]
    response.close()
    connection.close()
    eventually(lambda: service.sql("SELECT count(*) FROM jobs") == [(0,)])


def test_cases_are_judged_and_kept_on_disk(serve):
    service = serve()
    growth = Growth(service)
    cases = [{"stdin": size, "expected_stdout": "x"} for size in ("12m", "6m", "1m", "0")]
    result = service.run(shell_job("printf x; head -c $(cat) /dev/zero | tr '\\0' ' '",
                                   cases=[*cases, {"stdin": "9", "expected_stdout": "y"}]))
    assert [(each["verdict"], len(each["stdout"])) for each in result["cases"]] == [
        ("ok", 12 * MIB + 1), ("ok", 4 * MIB - 1), ("ok", 256), ("ok", 1), ("wrong_answer", 10)]
    assert growth.peak < 8 * MIB


def test_subscribers_share_the_output_of_a_running_job(serve):
    service = serve()
    growth = Growth(service)
    job = service.submit(shell_job("seq 1500000; sleep 1000", timeout="1h"))
    unread = [service.send("GET", f"/v1/jobs/{job}/events") for _ in range(10)]
    wanted, got = "".join(f"{number}\n" for number in range(1, 1500001)), []
    for _, data in service.events(job):
        got.append(data["text"])
        if "".join(got[-2:]).endswith("\n1500000\n"):
            break
    assert "".join(got) == wanted
    assert growth.peak < 8 * MIB and nameless_bytes(service) < len(wanted) + MIB
    for connection in unread:
        connection.close()


def test_unread_files_take_no_room_and_delay_nobody(serve):
    service = serve(policy={"tenants": {"*": {"max_storage": "1M"}}})
    greedy, other = (Box.create(service.tenant(name), disk="128M") for name in ("greedy", "other"))
    greedy.sh("head -c 40m /dev/zero >big")
    other.write("big", bytes(MIB))
    growth = Growth(service)
    unread = [greedy.client.send("GET", f"{greedy.path}/files/big") for _ in range(5)]
    eventually(lambda: all(each.sock.recv(1, socket.MSG_PEEK) for each in unread))
    assert other.read("big") == bytes(MIB)
    assert nameless_bytes(service) == 0
    unread.pop().close()
    with ThreadPoolExecutor(len(unread)) as pool:
        sizes = pool.map(lambda connection: len(Reply(connection.getresponse()).body), unread)
        assert list(sizes) == [40 * MIB] * 4
    assert growth.peak < 8 * MIB


def test_a_file_of_any_size_within_the_disk_passes_in_flat_memory(serve):
    service = serve()
    box = Box.create(service, disk="256M", memory="512M")
    content = bytes(range(256)) * (150 * MIB // 256)
    growth = Growth(service)
    box.write("big", content)
    assert box.read("big") == content
    assert len(service.get(f"{box.path}/archive/.").body) > len(content)
    assert growth.peak < 8 * MIB


def test_two_tenants_held_uploads_take_no_memory_and_block_nobody(serve):
    service = serve("--host-memory", "8G", policy={"rules": [
        rule("approve", "files", match="^risky", **{"in": ["files"]})]})
    boxes = [Box.create(service.tenant(name)) for name in ("one", "two", "three")]
    before = private_memory(service.process.pid)
    content = b"risky" + bytes(2 * MIB)
    held = [box.client.send("PUT", f"{box.path}/files/{number}", content)
            for box in boxes[:2] for number in range(5)]
    held += [box.client.send("POST", "/v1/sandboxes", {
        "memory": "16M", "files_base64": {"f": base64.b64encode(content).decode()}})
        for box in boxes[:2]]
    eventually(lambda: len(service.get("/v1/approvals").json()["approvals"]) == len(held))
    assert private_memory(service.process.pid) - before < 8 * MIB
    for box in boxes:
        box.write("fine", bytes(2 * MIB))
        assert box.client.run({"command": "wc -c", "stdin": "x" * MIB})["stdout"] == f"{MIB}\n"
    for each in service.get("/v1/approvals").json()["approvals"]:
        service.post(f"/v1/approvals/{each['id']}/approve").json()
    assert [Reply(each.getresponse()).status for each in held] == [204] * 10 + [201] * 2
    assert boxes[1].read("4") == content


def test_a_running_job_keeps_its_large_parts_on_disk(serve):
    service = serve("-j", 2)
    growth = Growth(service)
    parts = {name: random.randbytes(2 * MIB).hex() for name in ("code", "stdin", "file", "meta")}
    job = service.occupy(code=f"echo started; sleep 1000; exit\n# {parts['code']}",
                         stdin=parts["stdin"], files={"f": parts["file"]}, meta=parts["meta"])
    assert status_bytes(growth.pid, "VmRSS") - growth.start < 8 * MIB
    assert service.delete(f"/v1/jobs/{job}").json()["result"]["meta"] == parts["meta"]
    result = service.run(shell_job(f"cat - f; tail -c 9 $0; exit\n# {parts['code']}",
                                   stdin=parts["stdin"], files={"f": parts["file"], "empty": ""}))
    assert result["stdout"] == parts["stdin"] + parts["file"] + parts["code"][-9:]
    assert growth.peak < 32 * MIB
    eventually(lambda: nameless_bytes(service) == 0)


def test_a_job_of_many_cases_counts_for_the_memory_of_their_results(serve):
    service = serve("--memory", "16M")
    service.occupy(memory="16M")
    service.submit(shell_job("sleep 1000", cases=[{"expected_stdout": ""}] * 5000))
    (_,), (counted,) = service.sql("SELECT memory_bytes FROM jobs ORDER BY number")
    assert counted > 24 * MIB


@slow
def test_unread_lists_are_bounded_too(serve):
    service = serve(policy={"tenants": {"*": {"max_storage": "128M"}},
                            "rules": [rule("approve", match="^#")]})
    greedy = service.tenant("greedy", "approver")
    greedy.submit(shell_job("#" * 40 * MIB))
    unread = [greedy.send("GET", "/v1/approvals").getresponse() for _ in range(4)]
    assert greedy.get("/v1/approvals").json(429)["error"]["quota"] == "replies"
    assert service.get("/v1/approvals").status == 200
    unread.pop().read()
    eventually(lambda: greedy.get("/v1/approvals").status == 200)


@slow
def test_the_daemon_stays_under_200m_while_one_tenant_does_all_at_once(serve):
    service = serve("-j", 8, "--memory", "16M", "--host-memory", "2G")
    greedy, other = service.tenant("greedy"), service.tenant("other")
    box = Box.create(greedy, disk="1G")
    box.sh("head -c 60m /dev/zero >big")
    text = "x" * (63 * MIB)

    def loud():
        connection = greedy.send("POST", "/v1/jobs?wait=true",
                                 shell_job(NULS.format("64m"), max_output="64M"))
        response = connection.getresponse()
        assert sum(map(len, iter(lambda: response.read(MIB), b""))) > 768 * MIB

    def large(path, body, status=200):
        assert greedy.post(path, body).status == status

    work = [(loud,), (loud,), (box.write, "up", text.encode()), (box.write, "up2", text.encode()),
            (large, "/v1/jobs?wait=true", {"command": "wc -c", "stdin": text}),
            (large, "/v1/jobs?wait=true", shell_job("exit\n#" + text)),
            (large, "/v1/jobs?wait=true", {"command": "true", "meta": text}),
            (large, "/v1/jobs?wait=true", {"command": "true", "meta": [{}] * 199000}),
            (large, "/v1/sandboxes", {"files": {"f": text}}, 201),
            (large, "/run_code", {"language": "bash", "code": "wc -c", "stdin": text})]
    unread = [greedy.send("GET", f"{box.path}/files/big") for _ in range(19)]
    with ThreadPoolExecutor(len(work)) as pool:
        runs = [pool.submit(*each) for each in work]
        while not all(each.done() for each in runs):
            assert other.run({"command": "true"})["verdict"] == "ok"
        for each in runs:
            each.result()
    print(f"peak {peak_memory(service.process.pid) // MIB}M")
    assert peak_memory(service.process.pid) < 200 * MIB
    for connection in unread:
        connection.close()
