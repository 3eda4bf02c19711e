"""Holding jobs for a person, at the container level."""
import fcntl
import json
import os
import signal
import unicodedata

import pytest

from support.batches import by_line, jsonl, sh
from support.command import MIB, complaint, shell
from support.host import wait_until
from support.policies import await_held, decisions, finish, held, rule, set_policy
from support.sandbox import create, succeed  # noqa: F401


@pytest.fixture
def mayfly(mayfly):
    set_policy(mayfly, rule("approve", match="risky"))
    command = mayfly.using(MAYFLY_ISOLATION="container")
    yield command
    assert held(command) == []


def hold(mayfly, *arguments):
    process = mayfly.popen(*arguments)
    request, = await_held(mayfly, process)
    return process, request


def steps(mayfly, request):
    return [record["decision"] for record in decisions(mayfly, request["id"])]


def test_a_held_job_has_no_sandbox_and_runs_once_when_approved(mayfly):
    process, request = hold(mayfly, "run", "--timeout", "7", shell("echo risky"))
    assert request["job"]["code"] == "echo risky"
    assert request["job"]["limits"]["timeout_ms"] == 7000
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        assert children.read() == ""
    succeed(mayfly("approve", request["id"]))
    status, stdout, stderr = finish(process)
    assert (status, stdout) == (0, "risky\n") and f"mayfly approve {request['id']}" in stderr
    assert steps(mayfly, request) == ["rule", "held", "approved", "run"]
    approval = decisions(mayfly, request["id"])[2]
    assert (approval["by"], approval["content_hash"]) == (f"uid {os.getuid()}",
                                                          request["content_hash"])
    assert "no job" in complaint(mayfly("approve", request["id"]))

    process, again = hold(mayfly, "run", "--timeout", "7", shell("echo risky"))
    assert again["id"] != request["id"] and again["content_hash"] == request["content_hash"]
    succeed(mayfly("deny", "--reason", "once is enough", again["id"]))
    status, stdout, stderr = finish(process)
    assert (status, stdout) == (126, "") and "once is enough" in stderr
    assert steps(mayfly, again) == ["rule", "held", "denied"]


def test_an_approver_sees_the_network_and_its_lowered_caps(mayfly):
    set_policy(mayfly, rule("approve"), tenants={"*": {"max_transfer": "1M", "max_connections": 3}})
    job = ["--allow", "a.example:443", "--", "true"]
    assert "max_transfer" in mayfly.result("--max-transfer", "2M", job).expect("denied")["message"]
    process, request = hold(mayfly, "run", job)
    shown = [request["job"][key] for key in ("allow", "max_transfer_bytes", "max_connections")]
    assert shown == [["a.example:443"], MIB, 3]
    succeed(mayfly("deny", request["id"]))
    assert finish(process)[0] == 126


def test_it_expires_as_denied(mayfly):
    set_policy(mayfly, rule("approve"), approval_timeout="200ms")
    result = mayfly.result("--", "true").expect("denied", status=126, start=None)
    assert "expired" in result["message"]
    assert steps(mayfly, result) == ["rule", "held", "expired"]


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ending_the_caller_withdraws_it(mayfly, number, status):
    process, request = hold(mayfly, "run", shell("risky"))
    process.send_signal(number)
    assert finish(process)[0] == status
    assert "no job" in complaint(mayfly("approve", request["id"]))
    mayfly("gc")
    assert os.listdir(mayfly.home / "approvals") == [".lock"]
    assert steps(mayfly, request)[-1] == "withdrawn"


def test_nothing_in_a_held_job_can_hide_or_steer_the_terminal(mayfly, tmp_path):
    (tmp_path / "job.sh").write_bytes("risky\n#\u202e\x1b[2K\rfine\n".encode() + b"\xff")
    (tmp_path / "a\nb").write_text("import \u2066os")
    process, request = hold(mayfly, "run", "--in", "a\nb", "-e", "X=\x9b", "job.sh", "\x07")
    shown = succeed(mayfly("approvals", request["id"]))
    assert shown.isascii() and all(line.isprintable() for line in shown.split("\n"))
    for line in ("1 | risky", r"2 ! #\u202e\x1b[2K\x0dfine", r"3 ! \xff", r"! import \u2066os",
                 r"! X=\u009b", r"! \x07"):
        assert line + "\n" in shown
    assert mayfly("approvals", "--json").stdout.isascii()
    assert request["job"]["files"][0]["content"] == "import \u2066os"
    succeed(mayfly("deny", request["id"]))
    assert finish(process)[0] == 126


def test_every_character_that_draws_nothing_is_made_visible(mayfly, tmp_path):
    def draws_nothing(character):
        name = unicodedata.name(character, "")
        is_blank = unicodedata.category(character) in ("Cf", "Zs", "Zl", "Zp")
        is_sign = unicodedata.bidirectional(character) in ("AN", "AL", "L") and is_blank
        return (is_blank and not is_sign) or "VARIATION SELECTOR" in name or (
            "HANGUL" in name and "FILLER" in name)

    hidden = "".join(filter(draws_nothing, map(chr, range(0x80, 0x110000))))
    (tmp_path / "job.sh").write_text(f"risky {hidden}\u034f\u061c\u200e\u2800\n\u00e9\u4e2d\n")
    process, request = hold(mayfly, "run", "job.sh")
    shown = succeed(mayfly("approvals"))
    succeed(mayfly("deny", request["id"]))
    assert finish(process)[0] == 126
    assert [character for character in shown if not character.isascii()] == ["\u00e9", "\u4e2d"]


@pytest.mark.parametrize("padding", [0, 5 * MIB])
def test_what_was_approved_is_what_runs(mayfly, tmp_path, padding):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_text("shown\n" + " " * padding)
    process, request = hold(mayfly, "run", "--in", "in", shell("cat in/* | tr -d ' ' # risky"))
    (tmp_path / "in/a").write_text("swapped\n")
    (tmp_path / "in/b").write_text("added\n")
    succeed(mayfly("approve", request["id"]))
    assert finish(process)[:2] == (0, "shown\n")


def test_a_line_of_a_batch_whose_files_changed_is_denied(mayfly, tmp_path):
    (tmp_path / "a").write_text("shown")
    (tmp_path / "jobs").write_bytes(jsonl([sh("cat a # risky")]))
    process, request = hold(mayfly, "batch", "--in", "a", "jobs")
    (tmp_path / "a").write_text("other")
    succeed(mayfly("approve", request["id"]))
    result = json.loads(finish(process)[1])
    assert result["verdict"] == "denied" and "no longer" in result["message"]


def test_held_lines_keep_no_slot_and_no_thread(mayfly, tmp_path):
    count = 300
    jobs = [sh(f"echo risky {number}", id=str(number)) for number in range(count)]
    (tmp_path / "jobs").write_bytes(jsonl([*jobs, sh("echo free")]))
    with open(tmp_path / "said", "w") as said:
        process = mayfly.popen("batch", "-j", 1, "jobs", "-o", "out", stderr=said)
    out = tmp_path / "out"
    wait_until(lambda: out.exists() and b"free" in out.read_bytes())
    assert len(os.listdir(f"/proc/{process.pid}/task")) < 10
    requests = held(mayfly)
    assert [request["label"] for request in requests] == [job["id"] for job in jobs]
    succeed(mayfly("approve", requests[7]["id"]))
    succeed(mayfly("deny", [request["id"] for request in requests if request["label"] != "7"]))
    assert process.wait() == 0
    expected = [("denied", "")] * count + [("ok", "free\n")]
    expected[7] = ("ok", "risky 7\n")
    assert by_line(out.read_bytes(), "verdict", "stdout") == expected


def test_an_interrupted_batch_withdraws_its_lines(mayfly, tmp_path):
    (tmp_path / "jobs").write_bytes(jsonl([sh("risky")]))
    process, request = hold(mayfly, "batch", "jobs", "-o", "out")
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 1
    assert steps(mayfly, request)[-1] == "withdrawn"


def test_create_with_files_is_held_once_and_so_is_cp(mayfly, create, tmp_path):  # noqa: F811
    create()
    (tmp_path / "a").write_text("risky")
    process, request = hold(mayfly, "create", "--in", "a")
    assert request["job"]["operation"] == "create"
    succeed(mayfly("approve", request["id"]))
    sandbox = finish(process)[1].strip()
    process, request = hold(mayfly, "cp", "a", f"{sandbox}:b")
    (tmp_path / "a").write_text("swapped")
    succeed(mayfly("approve", request["id"]))
    assert finish(process)[0] == 0
    assert succeed(mayfly("exec", sandbox, "--", "cat", "a", "b")) == "riskyrisky"


def shown_and_denied(mayfly, *arguments):
    process, request = hold(mayfly, *arguments)
    succeed(mayfly("deny", request["id"]))
    finish(process)
    return request["job"]


def test_an_approver_sees_the_variables_of_a_kept_call(mayfly, create):  # noqa: F811
    sandbox = create("-e", "A=old", "-e", "B=stays")
    job = shown_and_denied(mayfly, "exec", sandbox.id, "--keep", "-e", "A=new", "-c", "risky")
    assert job["keep"] and job["env"][-2:] == ["A=new", "B=stays"]


def test_an_approver_sees_how_long_a_sandbox_lasts(mayfly):
    job = shown_and_denied(mayfly, "create", "-e", "A=risky", "--lifetime", "1000h")
    assert (job["lifetime_ms"], job["idle_timeout_ms"]) == (1000 * 3600_000, 15 * 60_000)


def test_an_approver_sees_the_files_to_be_fetched(mayfly, tmp_path):
    (tmp_path / "jobs").write_bytes(jsonl([sh("risky", fetch=["/etc/shadow"])]))
    assert shown_and_denied(mayfly, "batch", "jobs")["fetch"] == ["/etc/shadow"]


def test_a_large_job_is_written_before_the_lock_that_all_share(mayfly, tmp_path):
    folder = mayfly.home / "approvals"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    (tmp_path / "large.sh").write_text("# risky" + "#" * MIB)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = mayfly.popen("run", "large.sh")
        wait_until(lambda: [job for job in folder.glob("*.job") if job.stat().st_size > MIB])
        assert held(mayfly) == []
    await_held(mayfly, process)
    process.terminate()
    process.wait()
    assert not list(folder.glob("*.job"))


def test_bad_ids(mayfly):
    for name in ("nothing", "../audit", "", "x" * 500):
        assert "no job" in complaint(mayfly("deny", name))
    assert "missing" in complaint(mayfly("approve"))
