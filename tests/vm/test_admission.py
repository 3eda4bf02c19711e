"""Limits that must hold whichever front a job comes through."""
import json

import pytest

from mayfly import Error, Sandbox
from support.batches import by_line, jsonl, sh
from support.command import MIB, Result, complaint
from support.mcp import Mcp
from support.package import use_package
from support.policies import rule, set_policy
from support.service_sandboxes import SMALL, Box, tidy  # noqa: F401
from support.shapes import SMALL as SMALL_OPTIONS

pytestmark = pytest.mark.every_level
READ_ONLY = {"*": {"read_only": True}}


def create(mayfly, *options, **keywords):
    done = mayfly("create", SMALL_OPTIONS, options, **keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def test_no_sandbox_raises_the_services_cap_on_output(mayfly, serve, level):
    service = serve(isolation=level, policy={"rules": [rule("approve", match="held")]})
    reply = service.post("/v1/sandboxes", {**SMALL, "max_output": "100G"})
    assert "at most 64M" in reply.refused(400, "bad_request")
    # One from the command line is lowered, as the approver of its exec sees.
    path = f"/v1/sandboxes/{create(mayfly, '--max-output', '100G')}/exec"
    job_id = service.post(f"{path}?wait=false", {"command": "echo held"}).json(202)["job_id"]
    shown, = json.loads(mayfly("approvals", "--json", job_id).stdout)
    assert shown["job"]["limits"]["max_output_bytes"] == 64 * MIB


def test_a_policys_read_only_binds_json_jobs_and_uploads(mayfly, serve, level):
    set_policy(mayfly, tenants=READ_ONLY)
    job = sh("cat /etc/passwd", files={"/etc/passwd": "mine"}, **SMALL)
    (verdict, message), = by_line(mayfly("batch", "-", input=jsonl([job])).stdout,
                                  "verdict", "message")
    assert verdict == "denied" and "/etc/passwd" in message and "read_only" in message

    service = serve(isolation=level)
    assert service.run(job)["verdict"] == "denied"
    service.post("/v1/sandboxes", {**SMALL, "files": job["files"]}).refused(403, "denied")
    box = Box.create(service, files={"/tmp/a": "given"})
    box.sh("ln -s /var/tmp link")
    for path in ("/usr/bin/id", "/tmp/../usr/bin/id"):
        service.put(f"{box.path}/files/{path}", b"mine").refused(403, "denied")
    assert service.put(f"{box.path}/files/link/x", b"mine").status == 400
    assert box.exec(command="true", files={"link/x": ""})["verdict"] == "invalid"
    box.write("a/b", b" written")
    assert box.sh("ls /var/tmp; id -u; cat /tmp/a a/b") == "1000\ngiven written"
    assert "read_only" in Mcp(mayfly).refusal("run_code", code="1", files=job["files"])


@pytest.mark.parametrize("rules", [[], [rule("flag", match="pins the files")]])
def test_a_policys_read_only_binds_the_command_line(mayfly, tmp_path, rules):
    set_policy(mayfly, *rules, tenants=READ_ONLY)
    (tmp_path / "tree/link").mkdir(parents=True)
    (tmp_path / "tree/link/x").write_text("mine")
    mayfly.result(SMALL_OPTIONS, "--in", "tree:/etc", "--", "true").expect("denied")
    mayfly.result("--in", "tree:/etc", "--job", "-", input=jsonl([sh("")])).expect("denied")
    box = create(mayfly)
    assert b"read_only" in mayfly("cp", "tree", f"{box}:/etc").stderr
    assert mayfly("exec", box, "--", "ln", "-s", "/var/tmp", "link").returncode == 0
    assert "/job/link" in complaint(mayfly("cp", "tree/.", f"{box}:"))
    assert mayfly("cp", "tree", f"{box}:").returncode == 0
    assert mayfly("exec", box, "--", "sh", "-c", "ls /var/tmp; cat tree/link/x").stdout == b"mine"


def test_a_local_exec_takes_every_key_of_a_job(mayfly, monkeypatch):
    use_package(mayfly, monkeypatch)
    with Sandbox(files={"a:b": "colon"}, **SMALL) as box:
        assert box.exec(command="cp a:b /tmp/x", fetch=["/tmp/x"]).files == {"/tmp/x": b"colon"}
        assert box.exec("x = 1", test="assert x == 2").verdict == "failed"
        case = {"stdin": "1", "expected_stdout": "1"}
        assert box.exec("print(input())", cases=[case]).passed == 1
        assert "timeout" in box.exec("1", tiemout=1).message
    with pytest.raises(Error, match="memory"):
        Sandbox(memroy="64M")


def test_run_and_create_take_json(mayfly, tmp_path):
    job = sh("cat; echo $A", stdin="in ", id=7, meta={"seed": 2**64 - 1})
    (tmp_path / "job").write_text(json.dumps(job, indent=2), encoding="utf-16")
    mayfly.result(SMALL_OPTIONS, "-e", "A=default", "--job", "job", input=b"unread").expect(
        "ok", stdout="in default\n", id="7", meta=job["meta"])
    box = create(mayfly, "--job", "-", input=b'{"env": {"A": "kept"}, "idle_timeout": 99}')
    assert json.loads(mayfly("ps", "--json").stdout)[0]["idle_timeout"] == 99
    done = mayfly("exec", box, "--json", "--job", "job")
    Result(done.stdout, done.returncode).expect("ok", stdout="in kept\n")
