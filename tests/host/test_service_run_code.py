"""POST /run_code, as a client of SandboxFusion uses it."""
import json
import os
from base64 import b64encode, encodebytes
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.host import wait_until
from support.openapi import described  # noqa: F401
from support.package import sleepers


@pytest.fixture
def client(serve):
    return serve("--anonymous", "training").tcp


def run_code(client, code, language="python", **fields):
    return client.post("/run_code", {"code": code, "language": language, **fields}).json()


def test_a_request_with_every_field_gets_the_whole_reply(client):
    reply = run_code(client, "import sys; print(repr(input())); sys.stderr.write('é')",
                     stdin="a\0b", compile_timeout=10, run_timeout=10.5, memory_limit_MB=1024,
                     files={}, fetch_files=[], args=["for pytest alone"], unknown=1)
    assert 0 < reply["run_result"].pop("execution_time") < 10.5
    assert reply == {
        "status": "Success", "message": "", "compile_result": None, "executor_pod_name": None,
        "run_result": {"status": "Finished", "return_code": 0, "stdout": "'a\\x00b'\n",
                       "stderr": "é"},
        "files": {}}
    assert run_code(client, "", stdin=None, memory_limit_MB=-1)["status"] == "Success"
    assert client.get("/v1/jobs").json()["jobs"] == []


def test_each_ending_has_its_status_and_return_code(client):
    for code, fields, status, return_code in [
            ("exit(3)", {}, "Finished", 3),
            ("import os; os.abort()", {}, "Finished", -6),
            ("b'x' * 10**9", {"memory_limit_MB": 64}, "Finished", -9),
            ("import time; time.sleep(1000)", {"run_timeout": "1.5"}, "TimeLimitExceeded", None)]:
        reply = run_code(client, f"print('before', flush=True); {code}", **fields)
        ran = reply["run_result"]
        assert (reply["status"], ran["status"], ran["return_code"], ran["stdout"]) == (
            "Failed", status, return_code, "before\n")
        assert bool(reply["message"]) == (return_code == -9)


def test_files_go_in_and_come_back_under_the_names_asked_for(client):
    data = bytes(range(256))
    files = {"in/data": b64encode(data).decode(), "./lines": encodebytes(data).decode(),
             "none": None}
    wanted = ["copy", "./in/../lines", "/tmp/copy", "copy", "missing", "none", "in", ""]
    reply = run_code(client, "cp in/data copy; cp copy /tmp; echo >out/unasked; exit 1", "bash",
                     files=files, fetch_files=wanted)
    assert reply["status"] == "Failed" and ": /job/missing, /job/none, " in reply["message"]
    assert reply["files"] == dict.fromkeys(wanted[:3], files["in/data"])


def test_other_languages(client):
    reply = run_code(client, 'extern "C" int puts(const char *); int main() { puts("hi"); }', "cpp")
    assert (reply["status"], reply["compile_result"]["return_code"]) == ("Success", 0)
    assert reply["run_result"]["stdout"] == "hi\n"
    reply = run_code(client, "int main() { nonsense }", "cpp")
    compiled = reply["compile_result"]
    assert (reply["status"], reply["run_result"], compiled["return_code"]) == ("Failed", None, 1)
    assert "nonsense" in compiled["stderr"]
    assert run_code(client, "[[ a ]] && echo $((6 * 7))", "bash")["run_result"]["stdout"] == "42\n"


def test_pytest_gets_the_code_as_a_file_and_its_arguments(client):
    tests = "def test_good(): pass\ndef test_bad(): assert False"
    reply = run_code(client, tests, "pytest", args=["-v", "-k", "good"], run_timeout=120)
    assert reply["status"] == "Success"
    assert "test_main.py::test_good PASSED" in reply["run_result"]["stdout"]


def test_what_cannot_run_is_a_sandbox_error_and_what_is_malformed_gets_422(serve):
    service = serve(policy={"rules": [{"name": "no-miners", "match": "xmrig", "action": "deny"}]})
    for fields, words in [({"code": "xmrig"}, "no-miners"),
                          ({"files": {"a": "?"}}, "base64"), ({"run_timeout": -1}, "timeout")]:
        reply = run_code(service, **{"code": "1", **fields})
        assert (reply["status"], reply["run_result"]) == ("SandboxError", None)
        assert words in reply["message"]
    body = {"code": 1, "run_timeout": "soon", "files": [], "fetch_files": [1], "args": "-x"}
    mistakes = service.post("/run_code", body).json(422)["detail"]
    assert {tuple(each["loc"]) for each in mistakes} == {
        ("body", name) for name in [*body, "language"]}
    [unknown] = service.post("/run_code", {"code": "", "language": "verilog"}).json(422)["detail"]
    assert unknown["loc"] == ["body", "language"] and "verilog" in unknown["msg"]
    for body in (b"{", b"[]", b"\xff"):
        assert service.post("/run_code", body).json(422)["detail"][0]["loc"] == ["body"]
    service.tcp.post("/run_code", {"code": "1", "language": "python"}).refused(401, "unauthorized")


def test_requests_wait_past_every_quota(serve):
    quotas = {"max_running": 1, "max_queued": 1, "max_storage": "1M"}
    client = serve("--anonymous", "training", policy={"tenants": {"training": quotas}}).tcp
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda n: run_code(client, f"echo {n} #{'.' * 200_000}", "bash"),
                           range(12))
        assert [int(reply["run_result"]["stdout"]) for reply in replies] == list(range(12))


def test_hanging_up_ends_the_job_and_is_counted(serve):
    service = serve("--anonymous", "training")
    client = service.tcp
    body = {"code": "sleep 80417", "language": "bash", "run_timeout": 1000}
    connection = client.send("POST", "/run_code", json.dumps(body))
    wait_until(lambda: sleepers(80417))
    connection.close()
    wait_until(lambda: not sleepers(80417))
    assert b"\nmayfly_http_hang_ups_total 1\n" in service.get("/metrics").body


def test_ping_needs_no_token(serve):
    assert serve().tcp.get("/v1/ping").json() == "pong"


def test_code_is_compiled_and_run_as_sandboxfusion_does(client):
    code = """#include <bits/stdc++.h>
        using namespace std;
        int numbers;
        int deep(int n) { char pad[1000]; return n ? deep(n - 1) + 1 : 0; }
        int main() { char s[9]; cin >> s + 1; cout << s + 1 << deep(50000); }"""
    reply = run_code(client, code, "cpp", stdin="ab", memory_limit_MB=512, compile_timeout=100)
    assert reply["run_result"]["stdout"] == "ab50000"
    assert run_code(client, "open('out', 'w').write('a file')")["status"] == "Success"


def test_a_file_that_is_not_fetched_is_named(client):
    reply = run_code(client, "open('big', 'wb').write(bytes(17 << 20))", fetch_files=["big"])
    assert (reply["status"], reply["files"]) == ("Success", {}) and "/big" in reply["message"]


def test_sleepers_do_not_hold_up_the_queue(serve):
    service = serve("--anonymous", "training", "--memory", "64M")
    if os.getloadavg()[0] > len(os.sched_getaffinity(0)) - 0.5:
        pytest.skip("the processors are not idle")
    count = len(os.sched_getaffinity(0)) + 2
    body = json.dumps({"code": "sleep 80418", "language": "bash", "run_timeout": 1000})
    connections = [service.tcp.send("POST", "/run_code", body) for _ in range(count)]
    assert run_code(service.tcp, "")["status"] == "Success"
    for connection in connections:
        connection.close()
