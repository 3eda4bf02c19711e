"""The host against an agent that has been taken over. Its misdeeds are in support/hostile_agent."""
import os
import stat

import pytest

from support.command import MIB, Result, complaint
from support.files import tree
from support.paths import BUILD
from support.sandbox import create  # noqa: F401
from support.shapes import SMALL

STDOUT, STDERR, STDIN_ACK, DATA, HELLO = 65, 66, 67, 33, 1
EXITED, SIGNALED, KILLED = 1, 2, 3
SPECIAL, PAST_LIMIT = 4, 5
CONTROLS = "a\x1b[2J\r\n\x07\x7f\u009bz"


@pytest.fixture
def hostile(mayfly):
    return mayfly.using(MAYFLY_INITRD=BUILD / "tests/hostile_agent/initrd.cpio")


def suffer(hostile, *misdeed, options=()):
    return hostile.result(SMALL, options, "--", misdeed)


def names(value):
    return "-".join(map(str, value)) if isinstance(value, list) else None


def test_the_stand_in_can_be_honest(hostile):
    suffer(hostile, "honest").expect("ok", stdout="said\n")


@pytest.mark.parametrize("misdeed", [
    ["hang-up-at-once"], ["hang-up-before-exit"], ["hang-up-before-done"],
    ["hang-up-in-frame", 100], ["done-without-exit"], ["start-twice"], ["exit-twice"],
    ["output-after-exit"], ["file-before-exit", "early"],
    ["oversized-frame", 128 * 1024 + 1], ["oversized-frame", 2**32 - 1],
    ["stray-frame", 9999], ["stray-frame", HELLO], ["stray-frame", DATA],
    ["ending", "0 0"], ["ending", "99 0"], ["ending", f"{EXITED} 256"],
    ["ending", f"{SIGNALED} 0"], ["ending", f"{SIGNALED} 128"], ["ending", f"{KILLED} 0"],
    ["flood-empty", STDOUT], ["flood-empty", STDERR], ["flood-empty", STDIN_ACK],
    ["flood-acks", 0], ["flood-acks", 2**32 - 1],
    ["flood-file", 1], ["short-file", 10], ["path-with-nul"], ["figures", -1],
], ids=names)
def test_breaking_the_protocol_is_a_crash(hostile, misdeed):
    suffer(hostile, misdeed).expect("crashed", status=125)


def test_a_job_cannot_claim_more_time_than_the_host_saw_pass(hostile):
    assert suffer(hostile, "figures", 2**63 - 1).expect("timeout")["wall_ms"] < 600_000


def test_an_agent_that_never_starts_the_job_is_given_up(hostile):
    suffer(hostile, "stall-before-start").expect("error", status=125)


def test_the_deadline_is_the_hosts_and_absolute(hostile):
    """These wait out the host's patience, so they run side by side."""
    allowed = {
        ("stall",): ["timeout"],
        ("trickle-output",): ["timeout"],
        ("trickle-frame", 100_000): ["timeout"],
        ("succeed-too-late",): ["timeout"],
        ("stall-before-done",): ["timeout", "crashed"],
        ("trickle-file", 100_000): ["timeout", "crashed"],
    }
    jobs = {misdeed: hostile.popen("run", "--json", SMALL, "--timeout", "1s", "--", misdeed)
            for misdeed in allowed}
    results = {misdeed: Result(job.stdout.read(), job.wait()) for misdeed, job in jobs.items()}
    assert {misdeed: result["verdict"] for misdeed, result in results.items()
            if result["verdict"] not in allowed[misdeed]} == {}
    assert results["stall",]["stdout"] == "said\n"


def test_lies_about_files_and_processes_are_bounded_and_stay_text(hostile, create):  # noqa: F811
    box = create(command=hostile)
    for command, *rest in [("ps",), ("contexts",), ("fs stat", "/unended"), ("fs stat", "/flood"),
                           ("fs stat", "/nothing"), ("fs watch", "/change"), ("wait", 2),
                           ("logs", 3, "--json"), ("logs", 4, "-f")]:
        assert complaint(hostile(command.split(), box.id, rest)), command
    assert "\x1b" not in box("fs ls", "/controls")


def test_the_host_counts_output_itself(hostile):
    done = hostile.run(SMALL, "--max-output", "1M", "--", "flood-output")
    assert (done.returncode, len(done.stdout)) == (137, MIB)


def test_the_host_counts_entries_itself(hostile):
    for kind in (SPECIAL, PAST_LIMIT):
        result = suffer(hostile, "flood-entries", kind)
        assert result["verdict"] in ("output_limit", "crashed")
        assert len(result.get("files_left_out", [])) < 10_010


@pytest.mark.parametrize("size", [2**40, 2**64 - 1])
def test_the_host_counts_bytes_itself(hostile, tmp_path, size):
    result = suffer(hostile, "flood-file", size, options=["--out", "out"])
    assert result["verdict"] in ("output_limit", "crashed")
    assert tree(tmp_path / "out") == {}


def test_the_host_counts_depth_itself(hostile, tmp_path):
    result = suffer(hostile, "nest-folders", options=["--out", "out"])
    assert result["verdict"] in ("output_limit", "crashed")
    assert len(tree(tmp_path / "out")) <= 64


@pytest.mark.parametrize("misdeed, path", [
    ("file", "../planted"), ("file", "a/../../planted"), ("file", "{here}/planted"),
    ("file", ""), ("file", "."), ("folder", ".."), ("folder", "../planted"),
    ("file-behind-link", ".."), ("file-behind-link", "{here}"),
])
def test_no_path_leads_out_of_the_chosen_folder(hostile, tmp_path, misdeed, path):
    mode = tmp_path.stat().st_mode
    suffer(hostile, misdeed, path.format(here=tmp_path), options=["--out", "out"]).expect("crashed")
    assert tree(tmp_path) == {"out": None}
    assert tmp_path.stat().st_mode == mode


def test_no_escaping_path_is_captured_for_a_client_to_trust(hostile):
    assert not suffer(hostile, "file", "../planted").expect("crashed").get("files_base64")


@pytest.mark.parametrize("misdeed", ["file", "folder"])
def test_set_id_bits_are_dropped(hostile, tmp_path, misdeed):
    suffer(hostile, misdeed, "sent", options=["--out", "out"]).expect("ok")
    assert not os.stat(tmp_path / "out/sent").st_mode & (stat.S_ISUID | stat.S_ISGID)


@pytest.mark.parametrize("misdeed, prefix", [("failure", ""), ("special", ""), ("file", "../")])
def test_guest_text_is_escaped_in_mayflys_own_words(hostile, misdeed, prefix):
    done = hostile.run(SMALL, "--out", "out", "--", misdeed, prefix + CONTROLS)
    line = done.stderr.decode()
    assert line.startswith("mayfly: ") and line[:-1].isprintable(), line


def test_guest_text_that_is_not_utf8_still_gives_a_result(hostile):
    assert suffer(hostile, "failure", b"\xff\xfe").status == 125
    assert len(suffer(hostile, "special", b"\xff\xfe")["files_left_out"]) == 1
