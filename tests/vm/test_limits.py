"""Each limit stops the job that passes it, says so, and stops no other."""
import os
import subprocess
import time
from subprocess import PIPE

import pytest

from support.command import MIB, python, shell
from support.files import tree
from support.host import descendants, is_alive, peak_memory, wait_until
from support.marks import slow_in_rig
from support.shapes import SMALL, SMALL_DISK, SMALL_MEMORY

pytestmark = pytest.mark.every_level


def test_allocating_past_the_limit_is_out_of_memory_and_the_agent_survives(mayfly, tmp_path, level):
    result = mayfly.result(SMALL, "--out", "out", python("""
print("before", flush=True)
open("out/log", "w").write("kept")
ballast = b"x" * (200 << 20)
""")).expect("out_of_memory", status=137, stdout="before\n")
    most = 256 * MIB if level == "gvisor" else SMALL_MEMORY * 1.05
    assert SMALL_MEMORY / 2 < result["peak_memory_bytes"] <= most
    assert tree(tmp_path / "out") == {"log": b"kept"}


@pytest.mark.differs_at("gvisor", reason="memory is sampled")
def test_the_memory_limit_is_exact_within_a_size_class(mayfly):
    job = ["--disk", SMALL_DISK, python("ballast = b'x' * (44 << 20)")]
    mayfly.result("--memory", "64M", job).expect("ok")
    mayfly.result("--memory", "40M", job).expect("out_of_memory")


def test_a_child_killed_for_memory_is_out_of_memory(mayfly):
    mayfly.result(SMALL, shell("dd if=/dev/zero of=/dev/null bs=100M; exit $?")).expect(
        "out_of_memory")


def test_shared_memory_counts_against_the_limit(mayfly):
    result = mayfly.result(SMALL, shell("dd if=/dev/zero of=/dev/shm/x bs=1M count=100"))
    assert result["verdict"] == "out_of_memory" or "No space left" in result["stderr"]


@pytest.mark.differs_at("container", reason="files count against --memory")
def test_a_file_larger_than_memory_can_be_written_and_read(mayfly):
    mayfly.result(SMALL, shell(
        "dd if=/dev/zero of=/tmp/large bs=1M count=80 && dd if=/tmp/large of=/dev/null bs=1M"
    )).expect("ok")


def test_a_timeout_delivers_what_was_written_and_kills_every_descendant(mayfly, tmp_path):
    done = mayfly.run("--timeout", "2s", "--out", "out", shell("""
        trap '' TERM INT HUP
        setsid sh -c 'while :; do echo >>out/beat; sleep 0.1; done' &
        echo out; echo err >&2; sleep 1000"""))
    assert (done.returncode, done.stdout) == (124, b"out\n")
    assert done.stderr.startswith(b"err\nmayfly: ")
    assert set(tree(tmp_path / "out")["beat"]) == set(b"\n")


def test_a_timeout_ends_a_job_that_spins_with_its_stdin_backed_up(mayfly):
    with open("/dev/zero", "rb") as stdin:
        result = mayfly.result("--timeout", "500ms", python("while True: pass"), stdin=stdin)
    assert result.expect("timeout", status=124)["wall_ms"] >= 400


def test_a_timeout_ends_the_sandbox_while_nobody_reads(mayfly):
    job = mayfly.popen("run", "--timeout", "1s", "--", "yes")
    job.stdout.read(1)
    time.sleep(2)
    assert set(job.stdout.read()) == set(b"y\n")
    assert job.wait() == 124


def test_cpu_time_counts_every_process(mayfly):
    result = mayfly.result("--cpu-time", "500ms", shell(
        "while :; do (i=0; while [ $i -lt 300 ]; do i=$((i + 1)); done); done"))
    assert result.expect("cpu_limit", status=124)["cpu_ms"] >= 500


@slow_in_rig  # there it needs an idle machine
@pytest.mark.parametrize("activity", ["time.sleep(0.5)", "pass"], ids=["sleeping", "spinning"])
@pytest.mark.differs_at("gvisor", reason="CPU time includes waiting for the host")
def test_cpu_time_leaves_out_the_time_that_a_busy_host_gives_to_others(mayfly, activity):
    """For 2.5 s the job has a fifth of one processor at most."""
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    job = mayfly.popen("run", "--cpu-time", "2s", python(f"""
import time
print(flush=True)
input()
end = time.monotonic() + 2.5
while time.monotonic() < end:
    {activity}
"""), stdin=PIPE, through=one_cpu)
    job.stdout.readline()
    for _ in range(4):
        mayfly.started.append(subprocess.Popen([*one_cpu, "sh", "-c", "while :; do :; done"],
                                               start_new_session=True))
    assert (job.communicate(b"\n")[1], job.returncode) == (b"", 0)


def test_a_sleeping_job_uses_no_cpu_time_on_a_busy_host(mayfly):
    mayfly.output("--", "true")
    for _ in range(2):
        mayfly.started.append(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
    mayfly.result("--cpu-time", "1s", "--", "sleep", "2").expect("ok")


@pytest.mark.parametrize("stream, redirection", [("stdout", ""), ("stderr", ">&2")])
def test_endless_output_is_cut_at_the_limit(mayfly, stream, redirection):
    result = mayfly.result("--max-output", "100K", shell(f"yes {redirection}"))
    result.expect("output_limit", status=137, truncated=True)
    assert (len(result[stream]), set(result[stream])) == (100 * 1024, set("y\n"))


def test_each_stream_may_reach_the_output_limit_exactly(mayfly):
    mayfly.result("--max-output", "4K", shell("head -c 4096 /dev/zero | tee /dev/stderr")).expect(
        "ok", truncated=False)


def test_streaming_keeps_the_hosts_memory_flat(mayfly):
    job = mayfly.popen("run", "--max-output", "40M", "--", "cat", "/dev/zero")
    job.stdout.read(MIB)
    before = peak_memory(job.pid)
    time.sleep(1)
    job.stdout.read(31 * MIB)
    assert peak_memory(job.pid) - before < 4 * MIB
    sandbox = descendants(job.pid)
    assert (len(job.stdout.read()), job.wait()) == (8 * MIB, 137)
    wait_until(lambda: not any(map(is_alive, sandbox)))


def test_pids_counts_the_jobs_processes(mayfly):
    assert mayfly.output("--pids", "8", python("""
import os, signal
count = 1
try:
    while os.fork() or signal.pause():
        count += 1
except BlockingIOError:
    print(count)
""")) == "8\n"


def test_a_fork_bomb_and_a_disk_filler_fail_alone(mayfly, level):
    # In a container, files count against the memory limit.
    shape = ["--disk", SMALL_DISK] if level == "container" else SMALL
    bomb = mayfly.popen("run", SMALL, "--pids", "32", "--timeout", "4s",
                        shell("echo; b() { b | b & }; (b); exec sleep 1000"))
    bomb.stdout.readline()
    filler = mayfly.popen("run", shape, shell(
        "echo; dd if=/dev/zero of=fill bs=1M; code=$?; stat -c %s fill; exit $code"))
    filler.stdout.readline()
    assert mayfly.output(python("print('beside')")) == "beside\n"
    bomb.communicate()
    # gVisor may first reach the host's cap on its threads: see docs/isolation.md.
    assert bomb.returncode in ((124, 125) if level == "gvisor" else (124,))
    size, words = filler.communicate()
    assert filler.returncode == 1 and b"No space left" in words
    assert SMALL_DISK * 0.85 <= int(size) <= SMALL_DISK * 1.15


def test_input_that_does_not_fit_the_disk_is_invalid(mayfly, tmp_path):
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(8 * SMALL_DISK)
    result = mayfly.result(SMALL, "--in", "huge", "--", "true").expect("invalid", status=125)
    assert "--disk" in result["message"]


WRITABLE = shell("""for folder in /job /job/out /tmp /var/tmp "$HOME"; do
    touch $folder/probe 2>/dev/null && echo $folder; done; true""")


def test_read_only_leaves_the_job_folder_and_tmp(mayfly):
    assert len(mayfly.output(WRITABLE).split()) == 5
    assert mayfly.output("--read-only", WRITABLE).split() == ["/job", "/job/out", "/tmp"]


def test_read_only_holds_in_the_warm_interpreter(mayfly):
    result = mayfly.result("--read-only", python("open('/tmp/a', 'w'); open('/var/tmp/b', 'w')"))
    assert "Read-only file system: '/var/tmp/b'" in result.expect("failed")["stderr"]
