"""Detached processes, which outlive their caller."""
import json
from subprocess import PIPE

import pytest

from support.command import KIB, complaint
from support.host import wait_until
from support.sandbox import create  # noqa: F401

pytestmark = pytest.mark.every_level


@pytest.fixture
def box(create):  # noqa: F811
    return create()


def test_output_and_each_kind_of_end_are_kept(box):
    failed = box.start("echo out; printf '\\377' >&2; exit 3")
    late = box.start("sleep 1000", "--timeout", "200ms")
    family = box.start("sleep 1001 & setsid sleep 1002 & echo up; wait")
    assert box.mayfly("wait", box.id, failed).returncode == 3
    ended = box.json("logs", failed)
    assert [ended[key] for key in ("state", "verdict", "stdout", "stderr_base64")] == [
        "ended", "failed", "out\n", "/w=="]
    assert box.json("wait", late)["verdict"] == "timeout"
    assert box.mayfly("wait", box.id, family, "--timeout", "50ms").returncode == 124
    wait_until(lambda: box("logs", family) == "up\n")
    box("kill", family)
    assert box.json("wait", family)["signal"] == 9
    assert box.sh("cat /proc/[0-9]*/cmdline | grep -ac 'sleep.100[12]' || true") == "0\n"
    assert [each["pid"] for each in box.json("ps")] == [failed, late, family]
    assert box.json("kill", failed)["error"]["errno"] == "ECHILD"
    assert box.json("logs", 1)["error"]["errno"] == "ESRCH"
    assert box.sh("true", "--detach") == ""


def test_the_record_of_a_signal_names_both_the_process_and_the_caller(box):
    sleeper = box.start("sleep 1000")
    caller = box.mayfly.popen("kill", box.id, sleeper)
    assert caller.wait() == 0
    shown = box.mayfly("audit", "show", "--json", "--event", "action").stdout
    assert [(each["process"], each["pid"], each["signal"]) for each in json.loads(shown)
            if each["action"] == "kill" and each["sandbox"] == box.id] == [(sleeper, caller.pid, 9)]


def test_input_signals_and_a_terminal(box):
    cat = box.start("cat", "--open-stdin")
    box("send", cat, input=b"first ")
    assert box("attach", cat, input=b"second") == "first second"
    deaf = box.start("trap 'exit 7' TERM; echo up; sleep 1000 & wait")
    assert "stdin" in complaint(box.mayfly("send", box.id, deaf, input=b"x"))
    wait_until(lambda: box("logs", deaf))
    box("kill", deaf, "-s", "TERM")
    assert box.json("wait", deaf)["exit_code"] == 7

    shell = box.start("stty size; read line; stty size", "--terminal-size", "10x20")
    wait_until(lambda: "10 20" in box("logs", shell))
    box("send", shell, "--terminal-size", "30x40")
    box("send", shell, input=b"\n")
    assert box("logs", shell, "-f").split() == ["10", "20", "30", "40"]


def test_only_a_tail_is_kept_but_a_follower_misses_nothing(box):
    numbers = "".join(f"{number}\n" for number in range(1, 100001))
    assert box("logs", box.start("seq 100000", "--await-follower"), "-f") == numbers
    pid = box.start("seq 100000")
    ended = box.json("wait", pid)
    assert (ended["stdout"], ended["truncated"]) == (numbers[-256 * KIB:], True)
    first = json.loads(box("logs", pid, "-f", "--json").splitlines()[0])
    assert first == {"event": "stdout", "skipped": len(numbers) - 256 * KIB}


def test_a_follower_that_dies_leaves_the_process_running(box):
    pid = box.start("echo up; cat", "--open-stdin")
    follower = box.mayfly.popen("attach", box.id, pid, stdin=PIPE)
    assert follower.stdout.readline() == b"up\n"
    follower.kill()
    box("send", pid, "--close", input=b"on")
    assert box.json("wait", pid)["stdout"] == "up\non"
