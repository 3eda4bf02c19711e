"""`mayfly mcp` on microVMs. tests/host/test_mcp.py has the protocol."""
import json

from support.host import wait_until
from support.mcp import Mcp
from support.shapes import SMALL


def test_a_conversation(mayfly):
    mcp = Mcp(mayfly, SMALL)
    assert mcp("run_code", code="print(6 * 7)").endswith("42\n")
    sandbox = mcp("create_sandbox")
    mcp("write_file", sandbox=sandbox, path="in", content="GIF89a")
    mcp("run_code", sandbox=sandbox, code="picture = open('in').read()")
    drawn = mcp.call("run_code", sandbox=sandbox, code="open('out/a', 'w').write(picture)")
    assert drawn["content"][-1]["mimeType"] == "image/gif"
    assert mcp.call("read_file", sandbox=sandbox, path="out/a")["content"] == drawn["content"][-1:]

    def levels():
        listed = json.loads(mayfly("ps", "--json").stdout)
        return [each["isolation"] for each in listed if each["id"] == sandbox]

    assert levels() == ["microvm"]
    mcp.process.kill()
    wait_until(lambda: not levels())


def test_a_paused_sandbox_keeps_its_process_and_ends_with_the_server(mayfly):
    mcp = Mcp(mayfly, SMALL)
    sandbox = mcp("create_sandbox")
    started = mcp.call("start_process", sandbox=sandbox, command="cat", open_stdin=True)
    process = {"sandbox": sandbox, **started["structuredContent"]}
    assert "paused" in mcp("pause_sandbox", sandbox=sandbox)
    mcp("write_process", **process, text="awake", close=True)
    assert "awake" in mcp("read_process", **process, wait=50)
    mcp("pause_sandbox", sandbox=sandbox)
    mcp.process.kill()
    mcp.process.wait()
    assert mayfly("gc").returncode == 0
    assert sandbox.encode() not in mayfly("ps").stdout


def test_the_model_cannot_loosen_the_limits_of_a_snapshot(mayfly):
    sandbox = mayfly("create", SMALL, "--timeout", "45s").stdout.decode().strip()
    assert mayfly("snapshot", sandbox, "for-a-model").returncode == 0
    mayfly("rm", sandbox)
    mcp = Mcp(mayfly, "--from", "for-a-model")
    assert "45s a call, with at most 64M" in mcp.ask("initialize")["result"]["instructions"]
    assert "at most 45s" in mcp.refusal("run_code", code="1", timeout=46)
    assert mcp("run_code", code="print(1)", timeout=45).endswith("1\n")
    assert mayfly("snapshots", "rm", "for-a-model").returncode == 0
