"""However a run ends, nothing of it stays on the host."""
import os
import signal
import subprocess
import time

import pytest

from support.command import Result, shell
from support.host import descendants, is_alive, monitors, wait_until

SLEEPER = shell("echo; sleep 1000")


def test_ctrl_c_stops_the_job(mayfly):
    """A terminal signals the whole process group, and not only mayfly."""
    job = mayfly.popen("run", "--result", "result.json", SLEEPER, start_new_session=True)
    job.stdout.readline()
    sandbox = descendants(job.pid)
    os.killpg(job.pid, signal.SIGINT)
    status = job.wait()
    Result((mayfly.folder / "result.json").read_text(), status).expect("cancelled", status=130)
    wait_until(lambda: not any(map(is_alive, sandbox)))


def test_ctrl_c_stops_a_job_whose_output_nobody_reads(mayfly):
    job = mayfly.popen("run", "--", "yes")
    job.stdout.read(1)
    time.sleep(0.5)
    job.send_signal(signal.SIGINT)
    assert job.wait() == 130


def test_killing_mayfly_at_any_moment_leaves_nothing(mayfly, assert_nothing_left):
    start = time.monotonic()
    job = mayfly.popen("run", SLEEPER)
    job.stdout.readline()
    start_up = time.monotonic() - start
    for step in range(12):
        job.kill()
        job.wait()
        job = mayfly.popen("run", SLEEPER)
        time.sleep(start_up * step / 10)
    job.kill()
    job.wait()
    assert_nothing_left()


@pytest.mark.parametrize("started", [False, True], ids=["starting", "running"])
def test_a_killed_monitor_is_an_error_and_leaves_nothing(mayfly, assert_nothing_left, started):
    job = mayfly.popen("run", "--timeout", "5s", "--result", "result.json", SLEEPER)
    if started:
        job.stdout.readline()
    os.kill(wait_until(lambda: monitors(job.pid))[0], signal.SIGKILL)
    status = job.wait()
    result = Result((mayfly.folder / "result.json").read_text(), status)
    # Before the job has started, Mayfly may also try again with a new template.
    if started or result["verdict"] != "timeout":
        result.expect("error", status=125)
    assert_nothing_left()


def test_a_frozen_monitor_cannot_outlast_the_timeout(mayfly):
    job = mayfly.popen("run", "--timeout", "5s", SLEEPER)
    job.stdout.readline()
    [monitor] = monitors(job.pid)
    os.kill(monitor, signal.SIGSTOP)
    assert job.wait() == 124
    wait_until(lambda: not is_alive(monitor))


def test_gc_spares_a_running_job(mayfly):
    job = mayfly.popen("run", shell("echo; cat >file; sync; cat file"), stdin=subprocess.PIPE)
    job.stdout.readline()
    assert mayfly("gc").returncode == 0
    assert (job.communicate(b"alive"), job.returncode) == ((b"alive", b""), 0)
