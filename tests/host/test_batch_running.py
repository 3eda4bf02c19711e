"""How `mayfly batch` shares out its slots, and meets a faulty host."""
import json
import os
import pty
import shutil
import signal
import socket
import subprocess
from subprocess import PIPE

import pytest

from support.batches import by_line, jsonl, parse, sh
from support.command import GIB, MIB, complaint
from support.host import has_virtualization, peak_memory
from support.marks import slow
from support.paths import SHARED

HUMANEVAL = SHARED / "data/humaneval.jsonl"


@pytest.fixture
def mayfly(mayfly):
    return mayfly.using(MAYFLY_ISOLATION="container")


@pytest.fixture
def without_runsc(mayfly, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").symlink_to(shutil.which("bwrap"))
    return mayfly.using(PATH=tmp_path / "bin")


def send(batch, *jobs):
    batch.stdin.write(jsonl(jobs))
    batch.stdin.flush()


def test_each_line_is_answered_while_stdin_stays_open(mayfly):
    batch = mayfly.popen("batch", "-", "-j", 2, stdin=PIPE)
    send(batch, sh("sleep 1000", id="slow"))
    for word in ("one", "two"):
        send(batch, sh(f"echo {word}"))
        assert json.loads(batch.stdout.readline())["stdout"] == word + "\n"
    batch.send_signal(signal.SIGINT)
    assert by_line(batch.stdout.read(), "id", "verdict") == [("slow", "cancelled")]
    assert batch.wait() == 1


def test_options_are_defaults(mayfly, tmp_path):
    (tmp_path / "data").write_text("shared ")
    jobs = [{"code": "cat data; echo $A"}, {"code": "echo $A", "env": {"A": "own"}}]
    done = mayfly("batch", "-", "--lang", "sh", "--in", "data", "-e", "A=1", input=jsonl(jobs))
    assert by_line(done.stdout, "stdout") == ["shared 1\n", "own\n"]


def test_a_snapshot_is_a_default_too(mayfly):
    done = mayfly("batch", "-", "--from", "absent", input=jsonl([sh("")]))
    (verdict, message), = by_line(done.stdout, "verdict", "message")
    assert verdict == "invalid" and "snapshot 'absent'" in message


def test_the_policy_applies_and_a_denial_is_a_result(mayfly, tmp_path):
    (tmp_path / "policy").write_text('{"dedicated_to": "a"}')
    done = mayfly("batch", "-", "--policy", "policy", input=jsonl([sh("", tenant="a"), sh("")]))
    assert (done.returncode, by_line(done.stdout, "verdict")) == (0, ["ok", "denied"])


def test_tenants_take_turns_even_if_one_comes_first(mayfly, tmp_path):
    (tmp_path / "jobs").write_bytes(jsonl(sh("", tenant=name) for name in "aaaabbc"))
    done = mayfly("batch", "jobs", "-j", 1)
    assert [result["line"] for result in parse(done.stdout)] == [1, 5, 7, 2, 6, 3, 4]


def test_a_tenant_with_long_jobs_keeps_to_its_share(mayfly, tmp_path):
    jobs = [sh("sleep 1000", tenant="a")] * 3 + [sh("", tenant="b")] * 3
    (tmp_path / "jobs").write_bytes(jsonl(jobs))
    batch = mayfly.popen("batch", "jobs", "-j", 2)
    assert [json.loads(batch.stdout.readline())["line"] for _ in range(3)] == [4, 5, 6]


def test_a_job_with_many_cases_lets_other_tenants_have_their_turns(mayfly):
    cases = [{"stdin": "", "expected_stdout": ""}]
    batch = mayfly.popen("batch", "-", "-j", 1, stdin=PIPE, stdout=PIPE)
    send(batch, sh("sleep 0.1", tenant="judge", cases=cases * 10000),
         sh("", tenant="other", cases=cases * 3))
    result = json.loads(batch.stdout.readline())
    assert (result["line"], result["verdict"], len(result["cases"])) == (2, "ok", 3)
    send(batch, sh("sleep 1000", tenant="other"))
    batch.send_signal(signal.SIGTERM)
    assert {result["verdict"] for result in parse(batch.stdout.read())} == {"cancelled"}


def test_jobs_with_more_memory_count_for_it(mayfly, tmp_path):
    too_many = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 4 // (32 << 30) + 2
    if too_many > 16:
        pytest.skip("this host has too much memory to fill")
    (tmp_path / "jobs").write_bytes(jsonl([sh("", memory="32G")] * too_many))
    done = mayfly("batch", "jobs", "-j", too_many, "--memory", "64M")
    assert by_line(done.stdout, "verdict") == ["ok"] * too_many
    assert b"fewer while memory limits added up to" in done.stderr


def test_a_compiler_counts_for_its_own_memory(mayfly, tmp_path):
    too_many = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 4 // GIB + 2
    if too_many > 150:
        pytest.skip("this host has too much memory to fill")
    (tmp_path / "config/mayfly").mkdir(parents=True)
    language = {"name": "copied", "extensions": ["copied"], "image": "python",
                "compile": ["cp", "{source}", "{program}"], "run": ["true"]}
    (tmp_path / "config/mayfly/languages.json").write_text(
        json.dumps({"version": 1, "languages": [language]}))
    (tmp_path / "jobs").write_bytes(jsonl([{"lang": "copied", "code": ""}] * too_many))
    done = mayfly("batch", "jobs", "-j", too_many, "--memory", "16M")
    assert by_line(done.stdout, "verdict") == ["ok"] * too_many
    assert b"fewer while memory limits added up to" in done.stderr


@pytest.mark.parametrize("through, options, words", [
    (["taskset", "-c", min(os.sched_getaffinity(0))], ["-m", "64M"], "1 at once (bound by CPUs)"),
    (["prlimit", "--nofile=64:4096"], ["-j", 100], "100 at once (set by -j)"),
    (["prlimit", "--nofile=64:128"], ["-j", 100], "3 at once (bound by the limit of 128 open"),
])
def test_the_summary_says_what_bound_the_slots(mayfly, through, options, words):
    assert words in mayfly("batch", "-", options, input=b"x", through=through).stderr.decode()


def test_many_slots_get_their_descriptors(mayfly):
    done = mayfly("batch", "-", "-j", 12, input=jsonl([sh("sleep 0.5")] * 12),
                  through=["prlimit", "--nofile=24:4096"])
    assert by_line(done.stdout, "verdict") == ["ok"] * 12


def test_a_terminal_shows_progress(mayfly, tmp_path):
    (tmp_path / "jobs").write_bytes(jsonl([sh(""), sh("sleep 1000")]))
    ours, theirs = pty.openpty()
    mayfly.popen("batch", "jobs", "-o", "out", stderr=theirs)
    shown = b""
    while b"left: 1 ok" not in shown:
        shown += os.read(ours, 1000)
    assert b"\r\x1b[K1/2, " in shown
    os.close(ours)
    os.close(theirs)


def test_a_reader_that_leaves_stops_the_batch(mayfly):
    batch = mayfly.popen("batch", "-", "-j", 2, stdin=PIPE)
    batch.stdout.close()
    send(batch, sh("sleep 1000"), sh(""))
    assert (batch.wait(), batch.stderr.read()) == (1, b"")


def test_a_reader_that_stalls_cannot_block_a_signal(mayfly):
    batch = mayfly.popen("batch", "-", stdin=PIPE)
    send(batch, sh("yes | head -c 1000000"))
    batch.stdout.read(1)
    batch.terminate()
    assert batch.wait() == 1


def test_an_error_is_tried_three_times_and_again_on_resume(mayfly, without_runsc, tmp_path):
    (tmp_path / "jobs").write_bytes(jsonl([sh("", isolation="gvisor"), sh("exit 1")]))
    log = mayfly.home / "audit.jsonl"
    mayfly.output("--", "true")
    logged = len(parse(log.read_bytes()))
    assert without_runsc("batch", "jobs", "-o", "out", "-j", 1).returncode == 1
    assert by_line((tmp_path / "out").read_bytes(), "verdict") == ["error", "failed"]
    verdicts = [entry.get("verdict") for entry in parse(log.read_bytes())[logged:]]
    assert (verdicts.count("error"), verdicts.count("failed")) == (3, 1)

    assert mayfly("batch", "jobs", "-o", "out", "--resume").returncode == 0
    assert by_line((tmp_path / "out").read_bytes(), "verdict") == ["ok", "failed"]


def test_a_host_that_can_run_nothing_stops_the_batch(without_runsc):
    done = without_runsc("batch", "-", "--isolation", "gvisor", input=jsonl([sh("")] * 500))
    assert "runsc" in complaint(done) and done.stdout == b""


def test_an_error_elsewhere_runs_nothing_on_the_driver(without_runsc, tmp_path):
    driver = without_runsc.using(MAYFLY_HOME=tmp_path / "home")
    (tmp_path / "jobs").write_bytes(jsonl([sh(""), sh("")]))
    with socket.socket(socket.AF_UNIX) as runner:
        runner.bind(str(tmp_path / "socket"))
        runner.listen()
        batch = driver.popen("batch", "jobs", "-j", 1, "--isolation", "gvisor",
                             "--runner", "socket")
        for verdict in ("error", "error", "error", "ok"):
            with runner.accept()[0] as connection, connection.makefile("rb") as request:
                request.read()
                connection.sendall(jsonl([{"verdict": verdict, "message": "on its node"}]))
        assert by_line(batch.communicate()[0], "verdict") == ["error", "ok"]
    assert not (driver.home / "audit.jsonl").exists()


@pytest.mark.skipif(has_virtualization(), reason="this host has hardware virtualization")
def test_without_virtualization_the_ways_forward_are_named(mayfly, tmp_path):
    done = mayfly("batch", "-", "--isolation", "microvm", "-o", "out", input=jsonl([sh("")]))
    assert "--emulate" in complaint(done) and not (tmp_path / "out").exists()


def test_large_results_take_no_memory(mayfly):
    batch = mayfly.popen("batch", "-", "-j", 2, stdin=subprocess.PIPE)
    job = sh("head -c 8m /dev/zero; head -c 8m /dev/zero | tr '\\0' '\\377' >/job/out/f")
    batch.stdin.write(jsonl([job, job]))
    batch.stdin.flush()
    for _ in range(2):
        result = json.loads(batch.stdout.readline())
        assert result["stdout"] == "\0" * 8 * MIB
        assert result["files_base64"] == {"f": "/" * (8 * MIB // 3 * 4 + 2) + "8="}
    assert peak_memory(batch.pid) < 16 * MIB


@slow
def test_a_million_jobs_wait_in_little_memory(mayfly, tmp_path):
    waiting = (sh("sleep 1000", id=number) for number in range(10**6))
    (tmp_path / "jobs").write_bytes(jsonl(waiting) + b"the end")
    batch = mayfly.popen("batch", "jobs", "-j", 1, "--timeout", 1000)
    assert json.loads(batch.stdout.readline())["line"] == 10**6 + 1
    assert peak_memory(batch.pid) < 100 * MIB


@slow
@pytest.mark.skipif(not HUMANEVAL.exists(), reason="../shared/data/humaneval.jsonl is absent")
@pytest.mark.hang_guard(900)
@pytest.mark.parametrize("slots", [1, 8])
def test_humaneval_gets_its_expected_verdicts(mayfly, slots):
    done = mayfly("batch", HUMANEVAL, "-j", slots)
    assert by_line(done.stdout, "id", "verdict") \
        == [(job["id"], job["meta"]["expect"]) for job in parse(HUMANEVAL.read_bytes())]
