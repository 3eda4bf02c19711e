"""/healthz, /metrics, /openapi.json, and the examples of docs/service.md."""
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import jsonschema
import pytest

from support.manual import examples
from support.openapi import DESCRIPTION, OPERATIONS, described, resolve  # noqa: F401
from support.paths import BIN, BUILD, ROOT
from support.service import eventually
from support.service_sandboxes import Box, tidy  # noqa: F401

TRUE = {"command": "true"}


def samples(client):
    lines = client.get("/metrics").body.decode().splitlines()
    pairs = (line.removeprefix("mayfly_").split() for line in lines if line[0] != "#")
    return {name: float(value) for name, value in pairs}


@pytest.fixture(scope="session")
def promtool():
    script = ROOT / "tests/support/promtool"
    if installed := shutil.which("promtool"):
        return installed
    done = subprocess.run([ROOT / "tools/cached", "promtool", "--source", script, "--", script],
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return f"{done.stdout.strip()}/promtool"


@pytest.fixture
def bwrap():
    """A link to the real one, in a folder that any user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        link = Path(folder, "bwrap")
        link.symlink_to(shutil.which("bwrap"))
        yield link


def test_health_follows_whether_jobs_can_run(serve, mayfly, bwrap):
    service = serve(mayfly=mayfly.using(PATH=f"{bwrap.parent}:{os.environ['PATH']}"))
    assert service.run({"command": "false"})["verdict"] == "failed"
    assert service.tcp.get("/healthz").json() == {"status": "ok"}
    bwrap.unlink()
    bwrap.symlink_to(shutil.which("false"))
    waiting = service.submit(TRUE)
    service.await_event("job_deferred")
    assert "jobs cannot run" in service.tcp.get("/healthz").refused(503, "unavailable")
    service.await_event("probe_failed")
    bwrap.unlink()
    eventually(lambda: service.tcp.get("/healthz").status == 200)
    assert service.result(waiting)["verdict"] == "ok"


def test_a_draining_service_is_not_healthy(serve):
    service = serve()
    service.await_state(service.submit({"command": "sleep 1000"}), "running")
    service.process.send_signal(signal.SIGTERM)
    eventually(lambda: samples(service)["draining"])
    assert "stopping" in service.tcp.get("/healthz").refused(503, "unavailable")
    service.post("/v1/sandboxes").refused(503, "unavailable")


def test_metrics_count_what_happened_and_show_a_tenant_only_its_own(serve):
    service = serve("--jobs", 1)
    acme = service.tenant("acme")
    Box.create(acme), Box.create(service)
    for command in ("true", "true", "false"):
        acme.run({"command": command})
    acme.await_state(acme.submit({"command": "sleep 1000", "memory": "64M"}), "running")
    acme.submit(TRUE)
    service.tcp.get("/metrics").refused(401, "unauthorized")
    seen = samples(service)
    wanted = {'jobs{state="running"}': 1, 'jobs{state="queued"}': 1, "slots": 1, "sandboxes": 2,
              "jobs_accepted_total": 5, 'jobs_done_total{verdict="ok"}': 2,
              'jobs_done_total{verdict="failed"}': 1, "job_run_seconds_count": 3,
              'job_queue_seconds_bucket{le="+Inf"}': 3, 'http_responses_total{status="4xx"}': 1,
              'http_errors_total{code="unauthorized"}': 1,
              "memory_reserved_bytes": (64 + 2 * 64 // 8) << 20}
    assert {name: seen[name] for name in wanted} == wanted
    assert {name.partition("{")[0]: value for name, value in samples(acme).items()} == {
        "build_info": 1, "sandboxes": 1, "snapshots": 0, "snapshot_bytes": 0}


def test_promtool_accepts_the_metrics_and_the_manual_lists_them(serve, promtool):
    service = serve()
    service.run(TRUE)
    for client in (service.tenant("acme"), service):
        text = client.get("/metrics").body.decode()
        done = subprocess.run([promtool, "check", "metrics"], input=text, text=True,
                              capture_output=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, "")
    table = (ROOT / "docs/service.md").read_text().partition("| Name, after `mayfly_`")[2]
    listed = re.findall(r"`(\w+)", "".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
    assert sorted(re.findall(r"# TYPE mayfly_(\w+)", text)) == sorted(listed)


def test_every_route_is_described_and_nothing_else_is():
    real = subprocess.check_output([BUILD / "tests/list-routes"], text=True).splitlines()
    assert sorted(real) == sorted(
        f"{method} {pattern} {'open' if operation.get('security') == [] else 'token'}"
        for (method, pattern), operation in OPERATIONS.items())


def test_each_described_route_answers_as_described(serve):
    service = serve()
    assert service.tcp.get("/openapi.json").json() == DESCRIPTION
    for (method, pattern), operation in OPERATIONS.items():
        path = re.sub(r"{\w+}", "0", pattern)
        is_open = operation.get("security") == []
        assert service.tcp.request(method, path).status == (200 if is_open else 401)
        reply = service.request(method, path)
        assert reply.status < 500 and b"no such path" not in reply.body


def test_the_description_is_consistent():
    for reference in re.findall(r'"\$ref": "(.*?)"', json.dumps(DESCRIPTION)):
        assert resolve({"$ref": reference})
    for schema in DESCRIPTION["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)
    assert len({each["operationId"] for each in OPERATIONS.values()}) == len(OPERATIONS)
    for (_, pattern), operation in OPERATIONS.items():
        parameters = map(resolve, operation.get("parameters", []))
        assert re.findall(r"{(\w+)}", pattern) == [
            each["name"] for each in parameters if each["in"] == "path"]


def test_the_description_has_the_keys_that_the_manual_gives_a_job():
    table = (ROOT / "docs/jobs.md").read_text().partition("\n## ")[0]
    keys = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
    parts = map(resolve, DESCRIPTION["components"]["schemas"]["Job"]["allOf"])
    assert sorted(key for part in parts for key in part["properties"]) == sorted(keys)


def test_the_manuals_examples_print_their_comments(mayfly, tmp_path):
    blocks = [each.values[0] for each in examples("sh") if each.id.startswith("service.md")]
    script = "".join(block for block in blocks if "sudo" not in block)
    expected = "".join(re.findall(r"^# (.*\n)", script, re.MULTILINE))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    environment = mayfly.using(PATH=f"{BIN}:{os.environ['PATH']}", MAYFLY_ISOLATION="container",
                               no_proxy="*").environment
    with tempfile.TemporaryDirectory() as folder:
        script = script.replace("/tmp/", f"{folder}/").replace(":8080", f":{port}")
        done = subprocess.run(["sh", "-ec", f"trap 'kill $!; wait' EXIT\n{script}"], cwd=tmp_path,
                              env=environment, capture_output=True, text=True)
    assert expected and (done.stdout, done.returncode) == (expected, 0), done.stderr
