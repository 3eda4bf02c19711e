"""`mayfly mcp`, at the container level."""
import base64
import json
import shutil
import signal
import subprocess
from pathlib import Path

import jsonschema
import pytest

from support.command import MIB, complaint
from support.host import wait_until
from support.mcp import Mcp, words
from support.paths import BIN
from support.policies import held, rule, set_policy
from support.sandbox import succeed

SUPPORT = Path(__file__).parent.parent / "support"
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def mayfly(mayfly):
    return mayfly.using(MAYFLY_ISOLATION="container")


@pytest.fixture
def mcp(mayfly):
    return Mcp(mayfly)


def sandboxes(mayfly):
    return [each["id"] for each in json.loads(mayfly("ps", "--json").stdout)]


def start_sleeper(mcp, sandbox):
    number = mcp.send("tools/call", name="run_code", arguments={
        "sandbox": sandbox, "code": "x = 7; open('began', 'w'); import time; time.sleep(1000)"})
    wait_until(lambda: not mcp.call("read_file", sandbox=sandbox, path="began")["isError"])
    return number


@pytest.fixture(scope="session")
def official_clients():
    assert shutil.which("npm"), "npm is missing: run `tools/setup --dev`"
    done = subprocess.run([SUPPORT / "from-npm", "mcp-client", SUPPORT / "mcp_client/package.json"],
                          capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("era", ["handshake", "stateless"])
def test_the_official_clients(mayfly, official_clients, era):
    seen = json.loads(subprocess.check_output(
        ["node", SUPPORT / "mcp_client/converse.mjs", official_clients, era, BIN / "mayfly", "mcp"],
        env=mayfly.environment))
    assert (seen["server"], seen["sleeper"], len(seen["tools"])) == ("mayfly", "cancelled", 22)
    assert seen["slow"] == {"progress": "running", "stdout": "done\n"}
    assert "stdout:\n42\n" in words(seen["result"])
    assert seen["result"]["content"][-1] == {
        "type": "image", "mimeType": "image/gif", "data": base64.b64encode(b"GIF89a").decode()}
    wait_until(lambda: not sandboxes(mayfly))


def test_versions_are_negotiated(mcp):
    for asked, given in [("2024-11-05",) * 2, ("2025-06-18",) * 2, ("1999-01-01", "2025-11-25")]:
        assert mcp.ask("initialize", protocolVersion=asked)["result"]["protocolVersion"] == given
    error = mcp.ask("tools/list", _meta={"io.modelcontextprotocol/protocolVersion": "x"})["error"]
    assert (error["code"], error["data"]["supported"]) == (-32022, ["2026-07-28"])


def test_each_revision_gets_its_own_features(mcp):
    batch = json.dumps([{"jsonrpc": "2.0", "method": "notifications/initialized"}, 7] + [
        {"jsonrpc": "2.0", "id": name, "method": "tools/call",
         "params": {"name": "run_code", "arguments": {"code": "1"}}} for name in "ab"]).encode()
    for revision in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"):
        mcp.ask("initialize", protocolVersion=revision)
        offered = "outputSchema" in mcp.ask("tools/list")["result"]["tools"][0]
        given = "structuredContent" in mcp.call("list_sandboxes")
        assert offered == given == (revision >= "2025-06-18")
        mcp.write(batch)
        if revision == "2025-03-26":
            assert sorted(str(each.get("id")) for each in mcp.read()) == ["None", "a", "b"]
        else:
            assert mcp.read()["error"]["code"] == -32600

    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    assert "clientCapabilities" in mcp.ask("tools/list", _meta=meta)["error"]["message"]
    assert mcp.ask("server/discover")["error"]["code"] == -32602
    meta["io.modelcontextprotocol/clientCapabilities"] = {}
    assert mcp.ask("tools/list", _meta=meta)["result"]["resultType"] == "complete"
    assert mcp.ask("ping", _meta=meta)["error"]["code"] == -32601


def test_a_held_call_reports_progress(mayfly):
    set_policy(mayfly, rule("approve", "careful", match="risky"))
    mcp = Mcp(mayfly)
    mcp.send("tools/call", name="run_code", arguments={"code": "'risky'"},
             _meta={"progressToken": "t"})
    notices = [mcp.read()["params"]]
    while "careful" not in notices[-1]["message"]:
        notices.append(mcp.read()["params"])
    assert [(each["progressToken"], each["progress"]) for each in notices] == [
        ("t", step + 1) for step in range(len(notices))]
    succeed(mayfly("approve", held(mayfly)[0]["id"]))
    while "result" not in (reply := mcp.read()):
        pass
    assert reply["result"]["structuredContent"]["verdict"] == "ok"


def test_annotations_say_what_can_reach_the_network(mayfly):
    def hinted(hint, *options):
        return {each["name"] for each in Mcp(mayfly, *options).ask("tools/list")["result"]["tools"]
                if each["annotations"][hint]}

    assert not hinted("openWorldHint")
    assert {"run_code", "start_process"} <= hinted("openWorldHint", "--allow", "a.test:443")
    assert not hinted("readOnlyHint") & hinted("destructiveHint")


def test_the_tools_for_files_processes_and_contexts_keep_to_their_schemas(mayfly):
    mcp = Mcp(mayfly, "--lifetime", "1h", "--timeout", "20s", "--max-text", "1K")
    schemas = {each["name"]: each.get("outputSchema")
               for each in mcp.ask("tools/list")["result"]["tools"]}
    sandbox = mcp("create_sandbox", labels={"task": "7"})

    def use(tool, **arguments):
        result = mcp.call(tool, **{"sandbox": sandbox, **arguments})
        assert not result["isError"], result
        if schemas[tool]:
            jsonschema.validate(result["structuredContent"], schemas[tool])
        return result.get("structuredContent")

    assert mcp("list_sandboxes", labels={"task": "8"}) == "none"
    assert use("extend_sandbox", seconds=600)["labels"] == {"task": "7"}
    assert "at most 1h" in mcp.refusal("extend_sandbox", sandbox=sandbox, seconds=3600)
    assert "microvm" in mcp.refusal("pause_sandbox", sandbox=sandbox)
    use("make_folder", path="a")
    pid = use("start_process", command="seq 999; while sleep .05; do touch a/b; done")["pid"]
    assert use("watch_folder", path="a")["changes"][0]["path"] == "b"
    use("kill_process", pid=pid, signal="TERM")
    assert "left out" in use("read_process", pid=pid, wait=100)["stdout"]
    assert use("list_processes")["processes"][0]["signal"] == 15
    assert use("move_file", path="a", to="c")["type"] == use("stat_file", path="c")["type"]
    assert use("list_files", path="/usr/bin")["left_out"] > 0
    use("remove_file", path="c")
    assert "ENOENT" in mcp.refusal("stat_file", sandbox=sandbox, path="c")
    assert use("run_code", code="6 * 7", context="other")["value"] == "42"
    use("restart_context", name="other", remove=True)
    assert "other" not in str(use("list_contexts"))


@pytest.mark.parametrize("in_sandbox", [False, True])
def test_a_plot_comes_back_once(mayfly, in_sandbox):
    mcp = Mcp(mayfly, "--image", "data")
    where = {"sandbox": mcp("create_sandbox")} if in_sandbox else {}
    for ending in ("plt.show()", "plt.savefig('/job/out/a.png'); plt.show()", "print(__name__)"):
        result = mcp.call("run_code", **where,
                          code=f"import matplotlib.pyplot as plt\nplt.plot([1, 2])\n{ending}")
        assert [block["type"] for block in result["content"]].count("image") == 1, words(result)
    assert "__main__" in words(result) and "variables" not in words(result)


def test_a_bad_message_costs_only_itself(mcp):
    for line, code in [(b"{", -32700), (b"\xff", -32700), (b"[]", -32600), (b"7", -32600),
                       (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', -32600),
                       (b" " * (65 * MIB) + b"{}", -32600)]:
        mcp.write(line)
        assert mcp.read()["error"]["code"] == code
    mcp.write(b'\r\n{"jsonrpc": "2.0", "id": 1, "result": {}}')
    mcp.notify("notifications/unheard-of")
    mcp.notify("notifications/cancelled", requestId=99)
    assert mcp.ask("resources/list")["error"]["code"] == -32601
    assert mcp.ask("tools/call", name="nothing")["error"]["code"] == -32602
    assert 'needs "code"' in mcp.refusal("run_code")
    assert "type string" in mcp.refusal("run_code", code=1)
    assert "cobol" in mcp.refusal("run_code", code="1", lang="cobol")
    assert mcp("run_code", code="print(1)", sandbox=None) == "ok: exit code 0\nstdout:\n1\n"


def test_code_gets_its_input_and_reports_failure(mcp):
    assert mcp.refusal("run_code", lang="sh", code='cat - a/b; echo "$1" >&2; exit 3', stdin="in ",
                       args=["word"], files={"a/b": "file"}) == (
        "failed: exit code 3\nstdout:\nin file\nstderr:\nword\n")


def test_the_model_cannot_loosen_a_limit(mayfly):
    mcp = Mcp(mayfly, "--timeout", "30s", "--memory", "128M", "--max-sandboxes", 1)
    assert "at most 30s" in mcp.refusal("run_code", code="1", timeout=31)
    assert "at most 128M" in mcp.refusal("run_code", code="1", memory="129M")
    assert "at most 128M" in mcp.refusal("create_sandbox", memory="1G")
    for name in "allow isolation tenant user image from disk read_only cpus".split():
        assert "has no argument" in mcp.refusal("run_code", code="1", **{name: "1"})
    assert "out_of_memory" in mcp.refusal("run_code", code="b'x' * 10**9")
    sandbox = mcp("create_sandbox")
    assert "at most 30s" in mcp.refusal("run_code", sandbox=sandbox, code="1", timeout=31)
    assert "timeout" in mcp.refusal("run_code", sandbox=sandbox, code="while 1: 0", timeout=0.2)
    assert "at once is 1" in mcp.refusal("create_sandbox")
    mcp("remove_sandbox", sandbox=sandbox)
    assert mcp("create_sandbox") in mcp("list_sandboxes")


@pytest.mark.parametrize("options", [["--read-only"], ["--policy", "policy.json"]])
def test_the_model_cannot_write_past_a_read_only_root(mayfly, tmp_path, options):
    (tmp_path / "policy.json").write_text(json.dumps({
        "rules": [{"name": "reads-files", "match": "st[r]atum", "action": "deny"}],
        "tenants": {"*": {"read_only": True}}}))
    mcp = Mcp(mayfly, options, "--in", "policy.json:/etc/given")
    assert "under /job" in mcp.refusal("run_code", code="1", files={"/etc/passwd": ""})
    mcp("run_code", code="open('/etc/given'), open('a/b')", files={"a/b": ""})
    sandbox = mcp("create_sandbox")
    mcp("run_code", sandbox=sandbox, lang="sh", code="ln -s /var/tmp link")
    for path in ("/var/tmp/x", "../var/tmp/x", "/tmp/../var/tmp/x", "/jobs/x", "link/x"):
        mcp.refusal("write_file", sandbox=sandbox, path=path, content="")
        mcp.refusal("run_code", sandbox=sandbox, code="1", files={path: ""})
    for path in ("a/b", "/tmp/a/b"):
        mcp("write_file", sandbox=sandbox, path=path, content="")
    assert mcp("run_code", sandbox=sandbox, lang="sh", code="ls /var/tmp; stat -c %a a a/b") == (
        "ok: exit code 0\nstdout:\n755\n644\n")


def test_the_policy_applies(mayfly, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps({
        "rules": [{"name": "no-miners", "match": "stratum", "action": "deny"}],
        "tenants": {"*": {"max_sandboxes": 1, "max_memory": "128M", "max_timeout": "40s"}}}))
    mcp = Mcp(mayfly, "--policy", "policy.json")
    assert "40s a call, with at most 128M" in mcp.ask("initialize")["result"]["instructions"]
    assert "no-miners" in mcp.refusal("run_code", code="'stratum'")
    assert mcp.refusal("run_code", code="1", memory="1G").startswith("denied")
    sandbox = mcp("create_sandbox")
    assert "no-miners" in mcp.refusal("write_file", sandbox=sandbox, path="a", content="stratum")
    assert "at once is 1" in mcp.refusal("create_sandbox")


def test_output_is_cut_to_its_start_and_end(mayfly):
    mcp = Mcp(mayfly, "--max-text", "1K")
    text = mcp("run_code", code="print('start' + 'é' * 10**6 + 'end')\n"
                                "for n in range(500): open(f'out/{n}', 'w')")
    assert len(text.encode()) < 2000 and "\ufffd" not in text
    for part in ("starté", "éend", "bytes left out", "and 480 more"):
        assert part in text


def test_files_go_in_and_come_out_in_parts(mayfly, tmp_path):
    (tmp_path / "given").write_text("first")
    mcp = Mcp(mayfly, "--max-text", "1K", "--in", "given")
    sandbox = mcp("create_sandbox")
    assert mcp("read_file", sandbox=sandbox, path="given") == "first"
    mcp("write_file", sandbox=sandbox, path="given", content="a" + "é" * 600)
    mcp("run_code", sandbox=sandbox, code="1")
    assert mcp("read_file", sandbox=sandbox, path="given") == (
        "a" + "é" * 511 + "\n[the file has 1201 bytes: go on with offset 1023]")
    assert mcp("read_file", sandbox=sandbox, path="/job/given", offset=1023) == "é" * 89
    mcp("write_file", sandbox=sandbox, path="new/binary", content="AP8=", base64=True)
    assert mcp("read_file", sandbox=sandbox, path="new/binary").startswith("AP8=\n")
    assert "is a folder" in mcp.refusal("read_file", sandbox=sandbox, path="new")
    assert "missing" in mcp.refusal("read_file", sandbox=sandbox, path="missing")


def test_plots_come_back_as_images(mayfly):
    mcp = Mcp(mayfly, "--in", SUPPORT / "stand_in/matplotlib")
    result = mcp.call("run_code", sandbox=mcp("create_sandbox"), code=(
        "import matplotlib.pyplot as plt\n"
        f"plt.Figure.savefig = lambda self, file, **_: file.write({PNG})\n"
        "for n in range(9): plt.figure(n, 'plot')"))
    images = [block for block in result["content"] if block["type"] == "image"]
    assert [base64.b64decode(image["data"]) for image in images] == [PNG] * 8
    assert "too many or too large" in words(result)


def test_ping_and_cancellation_are_served_during_a_call(mcp):
    sandbox = mcp("create_sandbox")
    number = start_sleeper(mcp, sandbox)
    assert mcp.ask("ping")["result"] == {}
    mcp.notify("notifications/cancelled", requestId=number)
    assert mcp("run_code", sandbox=sandbox, code="x").endswith("7\n")
    assert "NameError" in mcp.refusal("run_code", sandbox=sandbox, code="x", keep=False)


def test_calls_past_the_slots_wait_and_the_end_of_input_loses_none(mayfly):
    mcp = Mcp(mayfly, "-j", 1)
    numbers = [mcp.send("tools/call", name="run_code", arguments={"lang": "sh", "code": code})
               for code in ("sleep 1000", "true", "true", "true")]
    for number in (numbers[2], numbers[0]):
        mcp.notify("notifications/cancelled", requestId=number)
    replies = mcp.process.communicate()[0].splitlines()
    assert [json.loads(reply)["id"] for reply in replies] == [numbers[1], numbers[3]]
    assert mcp.process.returncode == 0


def test_other_sandboxes_are_out_of_reach(mayfly, mcp):
    other = Mcp(mayfly)
    theirs = other("create_sandbox")
    for tool, more in [("run_code", {"code": "1"}), ("read_file", {"path": "a"}),
                       ("write_file", {"path": "a", "content": ""}), ("remove_sandbox", {})]:
        assert "there is no sandbox" in mcp.refusal(tool, sandbox=theirs, **more)
    assert mcp("list_sandboxes") == "none"
    assert theirs in other("list_sandboxes")


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_sandboxes_end_with_the_server(mayfly, mcp, ending):
    sandbox = mcp("create_sandbox")
    start_sleeper(mcp, sandbox)
    if ending:
        mcp.process.send_signal(ending)
    else:
        mcp.process.stdout.close()
    mcp.process.wait()
    wait_until(lambda: sandbox not in sandboxes(mayfly))


def test_a_missing_snapshot_stops_the_server_at_once(mayfly):
    assert "missing" in complaint(mayfly("mcp", "--from", "missing"))


def test_options_for_a_single_job_are_refused(mayfly):
    assert "mayfly run" in complaint(mayfly("mcp", "-t"))
