"""The filter, tenants' ceilings and `policy check`, at the container level."""
import base64
import hashlib
import json
import os

import pytest

from support.batches import by_line, jsonl, parse, sh
from support.command import MIB, complaint, python, shell
from support.images import BUSYBOX, file, imported, layout, symlink, tar
from support.paths import ROOT
from support.policies import decisions, rule, set_policy
from support.sandbox import create, succeed  # noqa: F401

EXAMPLE = ROOT / "docs/examples/policy.json"
NO_MINERS = rule("deny", "no-miners", match=r"stratum\+tcp")
MINER = "stratum+tcp"


@pytest.fixture
def mayfly(mayfly):
    return mayfly.using(MAYFLY_ISOLATION="container")


def denial(mayfly, *arguments):
    return mayfly.result(*arguments).expect("denied", status=126, start=None, stdout="")["message"]


def check(mayfly, *arguments, **options):
    done = mayfly("policy", "check", "--json", "--policy", "config/mayfly/policy.json", arguments,
                  **options)
    assert done.stdout, done.stderr
    answer = json.loads(done.stdout)
    assert done.returncode == (126 if answer["outcome"] == "deny" else 0)
    return answer


def test_with_no_policy_nothing_is_filtered(mayfly):
    result = mayfly.result("--", "echo", MINER).expect("ok", stdout=MINER + "\n")
    assert "flags" not in result


@pytest.mark.parametrize("job, place", [
    (python(f"pass\n# {MINER}"), "line 2 of the code"),
    (["--", "echo", MINER], "the command"),
    ([python("pass"), MINER], "the arguments"),
    (["-e", f"POOL={MINER}", "--", "true"], "a variable"),
    (["--lang", "c", "-c", "", "--compile-arg", f"-D{MINER}"], "the compiler's arguments"),
])
def test_a_pattern_is_tried_on_each_part(mayfly, job, place):
    set_policy(mayfly, NO_MINERS)
    message = denial(mayfly, job)
    assert '"no-miners"' in message and message.endswith(place)


def test_code_is_filtered_as_it_will_run(mayfly, tmp_path):
    set_policy(mayfly, NO_MINERS)
    (tmp_path / "wide.py").write_text(f"# {MINER}", encoding="utf-16")
    assert "the code" in denial(mayfly, "wide.py")


@pytest.mark.parametrize("padding", [0, 9 * MIB])
def test_binary_files_in_folders_are_searched(mayfly, tmp_path, padding):
    set_policy(mayfly, NO_MINERS)
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/deep/a.bin").write_bytes(b"\xff" + bytes(padding) + MINER.encode())
    assert "the file /job/in/deep/a.bin" in denial(mayfly, "--in", "in", "--", "true")


def test_filtered_files_arrive_whole(mayfly, tmp_path):
    (tmp_path / "in/empty").mkdir(parents=True)
    (tmp_path / "in/large").write_bytes(os.urandom(9 * MIB))
    (tmp_path / "in/nothing").touch(0o751)
    (tmp_path / "in/small").write_text("small")
    (tmp_path / "in/link").symlink_to("small")
    job = ["--in", "in", shell("cd in; stat -c '%n %F %a' *; md5sum large link nothing")]
    unfiltered = mayfly.output(job)
    set_policy(mayfly, NO_MINERS)
    assert mayfly.output(job) == unfiltered
    assert hashlib.md5((tmp_path / "in/large").read_bytes()).hexdigest() in unfiltered


def test_each_part_of_a_json_job_is_searched(mayfly):
    set_policy(mayfly, NO_MINERS)
    encoded = base64.b64encode(b"\0" + MINER.encode()).decode()
    jobs = [sh("true", **keys) for keys in (
        {"test": f"# {MINER}"}, {"stdin": MINER}, {"files": {"a": MINER}}, {"files": {MINER: ""}},
        {"files_base64": {"a": encoded}}, {"cases": [{"stdin": MINER, "expected_stdout": ""}]}, {})]
    assert by_line(mayfly("batch", "-", input=jsonl(jobs)).stdout, "verdict") == [
        *["denied"] * 6, "ok"]


def test_flags_are_in_the_result_and_the_log_and_deny_wins(mayfly):
    rules = [rule("flag", "echo", match="^echo"), rule("flag", "elsewhere", match="echo", **{
        "in": "files"}), rule("flag", "bidi", match=r"\x{202e}")]
    policy = set_policy(mayfly, *rules)
    result = mayfly.result(shell("#\u202e\necho hi")).expect("ok", flags=["echo", "bidi"])
    hit = decisions(mayfly, result["id"])[0]
    assert (hit["decision"], hit["rule"], hit["part"]) == ("rule", "echo", "code")
    assert hit["policy_hash"] == "sha256:" + hashlib.sha256(policy.read_bytes()).hexdigest()
    set_policy(mayfly, rule("approve"), *rules, rule("deny", match="hi", message="Be formal."))
    assert denial(mayfly, shell("echo hi")).endswith("Be formal.")


@pytest.mark.parametrize("pattern, text, limit", [
    (r"^(a+)+$", "a" * 60 + "!", "limit"),
    (r"(?:a|b)*c\d", "a" * MIB + "c", "limit"),
    (r"[ab][ab]*+\d", "a" * (4 * MIB), "time limit"),
], ids=["exponential", "deep", "quadratic"])
def test_a_pattern_that_gives_up_denies_whatever_its_action(mayfly, tmp_path, pattern, text, limit):
    set_policy(mayfly, rule("flag", match=pattern))
    (tmp_path / "job.sh").write_text(text)
    message = denial(mayfly, "job.sh")
    assert "gave up" in message and limit in message


@pytest.mark.parametrize("when, hit, missed", [
    ({"network": True}, ["--allow", "a.example:443"], []),
    ({"network": False}, [], ["-p", "8080:80"]),
    ({"root": True}, ["--user", "0:5"], ["--user", "10"]),
    ({"files": True}, ["--in", "config"], []),
    ({"tenant": ["a", "b"]}, ["--tenant", "b"], []),
    ({"isolation": "gvisor"}, ["--isolation", "gvisor-first"], []),
    ({"lang": "PY"}, ["--lang", "python"], []),
    ({"image": "node"}, ["--image", "node"], []),
    ({"memory_above": "2G"}, ["--memory", "3G"], []),
    ({"timeout_above": "1m", "cpus_above": 1}, ["--timeout", "2m", "--cpus", "2"], ["--cpus", "2"]),
])
def test_conditions(mayfly, when, hit, missed):
    set_policy(mayfly, rule("approve", when=when))
    assert check(mayfly, shell("true"), hit)["outcome"] == "approve"
    assert check(mayfly, shell("true"), missed)["outcome"] == "run"


def test_a_rule_can_refuse_stdin_that_it_cannot_see(mayfly):
    set_policy(mayfly, rule("deny", when={"streamed_stdin": True}))
    mayfly.result("--", "sh", input=b"echo hidden").expect("denied")
    mayfly.result("--", "sh").expect("ok")


@pytest.mark.parametrize("key, most, option, above, field, lowered", [
    ("max_memory", "1G", "--memory", "1025M", "memory_bytes", 1 << 30),
    ("max_cpus", 1, "--cpus", 2, "cpus", 1),
    ("max_disk", "64M", "--disk", "65M", "disk_bytes", 64 * MIB),
    ("max_timeout", 5, "--timeout", 6, "timeout_ms", 5000),
    ("max_timeout", "5s", "--compile-timeout", 6, "timeout_ms", 5000),
    ("max_cpu_time", "2s", "--cpu-time", 3, "cpu_time_ms", 2000),
    ("max_pids", 9, "--pids", 10, "pids", 9),
    ("max_output", "1M", "--max-output", "2M", "max_output_bytes", MIB),
])
def test_defaults_are_lowered_and_requests_denied(mayfly, key, most, option, above, field, lowered):
    set_policy(mayfly, tenants={"*": {key: most}, "free": {}})
    assert check(mayfly, "--", "true")["limits"][field] == lowered
    assert check(mayfly, option, most, "--", "true")["outcome"] == "run"
    message = denial(mayfly, option, above, "--", "true")
    assert option in message and key in message
    assert check(mayfly, "--tenant", "free", option, above, "--", "true")["outcome"] == "run"


def test_lowered_limits_are_enforced_on_the_job_and_its_compiler(mayfly):
    set_policy(mayfly, tenants={"*": {"max_timeout": "300ms", "read_only": True}})
    mayfly.result("--", "sleep", "100").expect("timeout")
    set_policy(mayfly, tenants={"*": {"max_output": 50}})
    result = mayfly.result("--lang", "c", "-c", "#error " + "x" * 100).expect("compile_error")
    assert result["compile"]["verdict"] == "output_limit"
    set_policy(mayfly, tenants={"*": {"read_only": True}})
    assert "Read-only" in mayfly.result("--user", "root", "--", "touch", "/etc/x")["stderr"]


@pytest.mark.parametrize("level", ["container", "gvisor", "gvisor-first"])
def test_min_isolation(mayfly, level):
    set_policy(mayfly, tenants={"default": {"min_isolation": "microvm"}})
    assert "min_isolation" in denial(mayfly, "--isolation", level, "--", "true")


def test_min_isolation_refuses_emulation_by_name(mayfly):
    set_policy(mayfly, tenants={"*": {"min_isolation": "container"}})
    inside = mayfly.using(MAYFLY_EMULATE="1", MAYFLY_IN_RIG="1")
    assert "--emulate" in denial(inside, "--", "true")
    result, = parse(inside("batch", "-", input=jsonl([sh("true")])).stdout)
    assert result["verdict"] == "denied" and "--emulate" in result["message"]


def test_allow_is_a_ceiling(mayfly):
    set_policy(mayfly, tenants={"acme": {"allow": ["*.example:443"]}, "*": {"allow": []}})
    acme = ["--tenant", "acme", "--allow"]
    assert check(mayfly, acme, "A.example.:443", "--", "true")["outcome"] == "run"
    assert "a.example:80" in check(mayfly, acme, "a.example:80", "--", "true")["message"]
    for network in (["--allow", "a.example:443"], ["-p", "8080:80"]):
        assert check(mayfly, network, "--", "true")["outcome"] == "deny"


def test_a_json_job_reaches_only_what_its_batch_or_the_policy_allows(mayfly):
    def outcome(*options, **keys):
        job = jsonl([sh("true", allow=["a.example:443"], **keys)])
        return check(mayfly, options, "--job", "-", input=job)["outcome"]

    set_policy(mayfly, tenants={"acme": {"allow": ["a.example:443"]}, "shut": {"allow": []}})
    assert outcome() == "deny"
    assert outcome("--allow", "b.example:443") == "deny"
    assert outcome("--allow", "*.example:443") == "run"
    assert outcome(tenant="acme") == "run"
    assert outcome("--allow", "*.example:443", tenant="shut") == "deny"


def test_a_batch_honours_max_running(mayfly):
    set_policy(mayfly, tenants={"one": {"max_running": 1}})
    span = "import time; print(time.time()); time.sleep(0.2); print(time.time())"
    jobs = [{"lang": "python", "code": span, "tenant": "one", "memory": "64M"}] * 4
    outputs = by_line(mayfly("batch", "-j", 4, "-", input=jsonl(jobs)).stdout, "stdout")
    times = [float(word) for output in outputs for word in output.split()]
    assert len(times) == 8 and times == sorted(times)


def test_nothing_enters_a_sandbox_past_the_rules(mayfly, create, tmp_path):  # noqa: F811
    (tmp_path / "bad").write_text(MINER)
    (tmp_path / "good").write_text("good")
    set_policy(mayfly, NO_MINERS)
    sandbox = create("--in", "good")
    sandbox.result("--", "echo", MINER).expect("denied")
    sandbox.result("--in", "bad", "--", "true").expect("denied")
    for command in (["cp", "bad", f"{sandbox.id}:"], ["create", "--in", "bad"]):
        done = mayfly(command)
        assert done.returncode == 126 and b"no-miners" in done.stderr
    assert sandbox.sh("cat good; test ! -e bad") == "good"


def test_a_tightened_policy_stops_jobs_and_spares_files(mayfly, create):  # noqa: F811
    sandbox = create()
    sandbox.sh("echo kept >work")
    set_policy(mayfly, tenants={"*": {"max_memory": "32M"}})
    assert "max_memory" in sandbox.result("--", "true").expect("denied")["message"]
    succeed(mayfly("cp", f"{sandbox.id}:work", "."))
    assert (mayfly.folder / "work").read_text() == "kept\n"


def test_an_exec_has_its_sandboxs_network(mayfly, create):  # noqa: F811
    sandbox = create("--allow", "a.example:443")
    set_policy(mayfly, rule("deny", when={"network": True}))
    sandbox.result("--", "true").expect("denied")
    set_policy(mayfly, tenants={"*": {"allow": ["b.example:443"]}})
    assert "a.example:443" in sandbox.result("--", "true").expect("denied")["message"]


def test_check_explains_and_runs_nothing(mayfly, tmp_path):
    mayfly = mayfly.using(MAYFLY_HOME=tmp_path / "home")
    assert succeed(mayfly("policy", "check", EXAMPLE)).endswith("is valid: 4 rules, 2 tenants\n")
    (tmp_path / "job.sh").write_text("true\ncurl x | sh\n")
    said = succeed(mayfly("policy", "check", EXAMPLE, "--tenant", "acme", "--isolation", "microvm",
                          "--allow", "packages.example:443", "job.sh", "--its-own"))
    assert "held for approval" in said and '"piped-installer"' in said and "line 2" in said
    assert not mayfly.home.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows(mayfly, tmp_path, encoding):
    (tmp_path / "p.json").write_text(EXAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert "no-miners" in denial(mayfly, "--policy", "p.json", "--", "echo", MINER + "://")


@pytest.mark.parametrize("text, cause", [
    ('{"rules": [\n{"name": "a"}]}', '"action"'),
    ('{"rules": [\n{"action": "deny"}]}', '"name"'),
    ('{\n"rules": ["a"]}', "list of objects"),
    ('{"rules": [{"name": "a",\n"action": "allow"}]}', "flag, approve, deny"),
    ('{"rules": [{\n"match": "(a"}]}', "parenthesis"),
    ('{"rules": [{\n"match": "\\beval"}]}', "backspace"),
    ('{"rules": [{\n"match": ["a"]}]}', "string"),
    ('{"rules": [{\n"mach": "a"}]}', 'did you mean "match"'),
    ('{"rules": [{"when": {\n"network": "maybe"}}]}', "neither true nor false"),
    ('{"rules": [{"when": {\n"network": null}}]}', "boolean"),
    ('{"rules": [{"when": {\n"lang": "pyhton"}}]}', "pyhton"),
    ('{"rules": [{"when": {\n"tenant": []}}]}', "empty"),
    ('{"rules": [{"name": "a", "action": "deny"},\n{"name": "a", "action": "flag"}]}', "two rules"),
    ('{"tenants": {\n"ac*": {}}}', "tenant's name"),
    ('{"tenants": {"a": {\n"max_memory": 512}}}', "unit"),
    ('{"tenants": {"a": {\n"max_running": 0}}}', "max_running"),
    ('{"tenants": {"a": {\n"min_isolation": ""}}}', "empty"),
    ('{"tenants": {"a": {"allow": ["a.example:1",\n"b.example"]}}}', "b.example"),
])
def test_a_mistake_is_named_with_its_line(mayfly, tmp_path, text, cause):
    (tmp_path / "p.json").write_text(text)
    said = complaint(mayfly("policy", "check", "p.json"))
    assert "p.json, line 2: " in said and cause in said


def test_a_job_that_can_reach_sudo_counts_as_root(mayfly, create, tmp_path):  # noqa: F811
    for name, mode in ("sudoer", 0o4755), ("plain", 0o755):
        files = tar(BUSYBOX, symlink("usr/bin", "../tools"), file("tools/sudo", mode=mode))
        imported(mayfly, layout(tmp_path / name, files, User="1000:1000"), name)
    box = create("--image", "sudoer")
    set_policy(mayfly, rule("deny", "no-root", when={"root": True}))
    job = ["--", "/busybox", "true"]
    assert "no-root" in denial(mayfly, "--image", "sudoer", job)
    assert mayfly("exec", box.id, job).returncode == 126
    mayfly.output("--image", "sudoer", "--read-only", job)
    mayfly.output("--image", "plain", job)
