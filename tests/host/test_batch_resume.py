"""No result of a batch is lost or doubled, whatever stops it."""
import gzip
import json
import signal
from subprocess import PIPE

import pytest

from support.batches import by_line, jsonl, record_of, sh
from support.command import MIB, complaint
from support.host import peak_memory, wait_until

JOBS = jsonl(sh(f"echo {number}") for number in range(3))
OUTPUTS = ["0\n", "1\n", "2\n"]
RESUME = ["batch", "jobs", "-o", "out", "--resume"]


@pytest.fixture
def mayfly(mayfly):
    return mayfly.using(MAYFLY_ISOLATION="container")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def result(line, verdict="ok"):
    return jsonl([{"line": line, "verdict": verdict, "stdout": "old"}])


@pytest.fixture
def begun(tmp_path, out):
    """A batch that was stopped after its second job."""
    (tmp_path / "jobs").write_bytes(JOBS)
    (tmp_path / "out.resume").write_text(json.dumps(record_of(JOBS)))
    out.write_bytes(result(2))


def count_lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_is_finished(mayfly, tmp_path, out, stop):
    (tmp_path / "jobs").write_bytes(jsonl(sh(code) for code in ["echo $N", "sleep $N"] * 3))
    batch = mayfly.popen(RESUME, "-j", 2, "-e", "N=1000")
    wait_until(lambda: count_lines(out) == 2)
    batch.send_signal(stop)
    assert batch.wait() == (1 if stop == signal.SIGINT else -stop)
    done = mayfly(RESUME, "-e", "N=0")
    assert by_line(out.read_bytes(), "stdout") == ["1000\n", "", "1000\n", "", "0\n", ""]
    assert done.returncode == 0 and b"6 jobs (2 from before): 6 ok" in done.stderr


def test_a_full_disk_leaves_whole_lines(mayfly, tmp_path, out):
    (tmp_path / "jobs").write_bytes(jsonl([sh("yes abcdefg | head -c 2000000")] * 4))
    mayfly.output("--", "true")  # the image is unpacked before files are limited
    done = mayfly(RESUME, through=["prlimit", "--fsize=5000000"])
    assert done.returncode == 1 and b"cannot write out: " in done.stderr
    assert by_line(out.read_bytes(), "verdict") == ["ok"] * 2
    assert mayfly(RESUME).returncode == 0
    assert by_line(out.read_bytes(), "line") == [1, 2, 3, 4]


@pytest.mark.parametrize("text", [
    result(2) + result(1)[:9], result(2) + result(1)[:-1], result(2) + b"\0" * 99,
    result(1, "error") + result(3, "cancelled") + result(2) + result(2)], ids=range(4))
def test_only_whole_final_results_stay(mayfly, begun, tmp_path, out, text):
    out.write_bytes(text)
    out.chmod(0o640)
    assert mayfly(RESUME).returncode == 0
    assert by_line(out.read_bytes(), "stdout") == ["0\n", "old", "2\n"]
    assert out.stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out", "out.resume"]


def test_earlier_invalid_lines_still_count(mayfly, tmp_path, out):
    (tmp_path / "jobs").write_bytes(jsonl([sh("", id=1), sh("", id=1)]))
    assert mayfly(RESUME).returncode == 1
    first = out.read_bytes()
    assert (mayfly(RESUME).returncode, out.read_bytes()) == (1, first)
    out.write_bytes(b"".join(line for line in first.splitlines(True) if b"invalid" not in line))
    assert mayfly(RESUME).returncode == 1
    assert by_line(out.read_bytes(), "verdict") == ["ok", "invalid"]


def test_an_invalid_line_may_be_mended_and_lines_added(mayfly, tmp_path, out):
    jobs = tmp_path / "jobs"
    jobs.write_bytes(b"{oops\n" + JOBS + b"{oops\n")
    assert mayfly(RESUME).returncode == 1
    mended = jsonl([sh("echo mended")]) + JOBS + b"{oops\n" + jsonl([sh("echo added")])
    jobs.write_bytes(mended.replace(b"echo 1", b"echo 9"))
    before = out.read_bytes()
    assert "has changed" in complaint(mayfly(RESUME)) and out.read_bytes() == before
    jobs.write_bytes(mended)
    assert b"6 jobs (4 from before)" in mayfly(RESUME).stderr
    jobs.write_bytes(mended.replace(b"{oops", b""))
    assert mayfly(RESUME).returncode == 0
    assert by_line(out.read_bytes(), "stdout") == ["mended\n", *OUTPUTS, "added\n"]


def test_lines_may_be_added_under_a_record_with_no_sum(mayfly, begun, tmp_path, out):
    record = record_of(JOBS)
    del record["sum"]
    (tmp_path / "out.resume").write_text(json.dumps(record))
    (tmp_path / "jobs").write_bytes(JOBS + JOBS)
    assert mayfly(RESUME).returncode == 0
    assert by_line(out.read_bytes(), "stdout") == ["0\n", "old", "2\n", *OUTPUTS]


def test_chosen_verdicts_run_again(mayfly, begun, out):
    out.write_bytes(result(1, "timeout") + result(2, "failed") + result(3, "crashed"))
    assert "'slow' is no verdict" in complaint(mayfly(RESUME, "--rerun", "slow"))
    assert "needs --resume" in complaint(mayfly(RESUME[:-1], "--rerun", "timeout"))
    assert b"network" not in mayfly(RESUME, "--rerun", "timeout,crashed").stderr
    assert by_line(out.read_bytes(), "stdout") == ["0\n", "old", "2\n"]


def test_repeating_a_job_with_a_network_is_said(mayfly, begun, out):
    out.write_bytes(result(2, "error"))
    said = mayfly(RESUME, "--allow", "127.0.0.1:9").stderr.decode()
    assert "line 2 has had the network, and runs again" in said
    assert said.count("any that had started before runs again") == 1


def test_a_job_that_is_too_large_keeps_its_id(mayfly):
    line = jsonl([{"meta": {"id": "inner"}, "code": "x" * 65 * MIB, "id": "big"}])
    [refused] = map(json.loads, mayfly("batch", "-", input=line).stdout.splitlines())
    assert (refused["id"], refused["verdict"]) == ("big", "invalid")


def test_the_same_jobs_may_come_in_another_form(mayfly, begun, out):
    packed = gzip.compress(JOBS.replace(b"\n", b"\r\n"))
    assert mayfly("batch", "-", "-o", "out", "--resume", input=packed).returncode == 0
    assert by_line(out.read_bytes(), "stdout") == ["0\n", "old", "2\n"]


def test_a_pipe_is_resumed_from_what_had_been_read(mayfly, out):
    arguments = ["batch", "-", "-o", "out", "--resume"]
    batch = mayfly.popen(arguments, stdin=PIPE)
    batch.stdin.write(JOBS.splitlines(True)[0])
    batch.stdin.flush()
    wait_until(lambda: count_lines(out))
    assert "another batch is writing out" in complaint(mayfly(arguments))
    batch.kill()
    assert "has changed" in complaint(mayfly(arguments, input=JOBS.replace(b"0", b"9")))
    assert mayfly(arguments, input=JOBS).returncode == 0
    assert by_line(out.read_bytes(), "stdout") == OUTPUTS


@pytest.mark.parametrize("name, text, words", [
    ("jobs", JOBS.replace(b"echo 2", b"echo 9"), "has changed"),
    ("jobs", JOBS[:-20], "has changed"),
    ("jobs", b"\n" + JOBS, "has changed"),
    ("jobs", b"", "has changed"),
    ("out", b"my notes\n" + result(2), "line 1 of out is not a result"),
    ("out", result(9) + result(2), "line 1 of out is not a result"),
    ("out", b"my notes\n", "line 1 of out is not a result"),
    ("out.resume", b'{"version": 2}', "newer Mayfly"),
    ("out.resume", b"{", "damaged"),
    ("out.resume", None, "cannot be resumed without"),
], ids=range(10))
def test_a_doubtful_resume_touches_nothing(mayfly, begun, tmp_path, out, name, text, words):
    (tmp_path / name).unlink()
    if text is not None:
        (tmp_path / name).write_bytes(text)
    before = out.read_bytes()
    assert words in complaint(mayfly(RESUME)) and out.read_bytes() == before


def test_an_output_is_overwritten_only_if_asked(mayfly, begun, tmp_path, out):
    assert "--resume" in complaint(mayfly("batch", "jobs", "-o", "out"))
    assert "is the input" in complaint(mayfly("batch", "jobs", "-o", "jobs", "--overwrite"))
    assert (out.read_bytes(), (tmp_path / "jobs").read_bytes()) == (result(2), JOBS)
    (tmp_path / "out.resume").unlink()
    assert mayfly("batch", "jobs", "-o", "out", "--overwrite").returncode == 0
    assert by_line(out.read_bytes(), "stdout") == OUTPUTS
    assert json.loads((tmp_path / "out.resume").read_text()) == record_of(JOBS)


def test_long_results_are_kept_without_being_held(mayfly, begun, out, tmp_path):
    jobs = jsonl([sh("true"), sh("true"), sh("sleep 1000")])
    (tmp_path / "jobs").write_bytes(jobs)
    (tmp_path / "out.resume").write_text(json.dumps(record_of(jobs)))
    kept = jsonl([{"line": 1, "verdict": "ok", "stdout": "x" * 20 * MIB},
                  {"stdout": "sorted" * 9999, "line": 2, "verdict": "ok"}])
    out.write_bytes(result(3, "error") + kept)
    batch = mayfly.popen(RESUME)
    wait_until(lambda: out.stat().st_size == len(kept))
    assert out.read_bytes() == kept and peak_memory(batch.pid) < 16 * MIB
