"""The owner's side of a monitor, against stand-ins that lie, stall and die. No guest is started."""
import errno
import json
import os
import signal

import pytest

from support.host import is_alive, process_status, wait_until
from support.owner import GUEST_RESET, HOST_FAILURE, Owner

PRELUDE = """#!/usr/bin/python3 -IS
import json, os, signal, socket, struct, sys
control = socket.socket(fileno=int(sys.argv[sys.argv.index("--control") + 1][3:]))
def report(kind, code, text=b"", version=1):
    control.send(struct.pack("HHI504s", version, kind, code, text))
def request():
    data, fds, _, _ = socket.recv_fds(control, 8, 1)
    return struct.unpack("HHI", data), fds[0]
WRITTEN, ENDED = 3, 4
"""


@pytest.fixture
def owner():
    with Owner() as owner:
        yield owner


@pytest.fixture
def stand_in(tmp_path):
    def write(code):
        path = tmp_path / "stand-in"
        path.write_text(PRELUDE + code)
        path.chmod(0o755)
        return path
    return write


def test_a_monitor_gets_its_files_and_nothing_else(stand_in, tmp_path):
    files = {name: tmp_path / name for name in ("kernel", "image", "base", "overlay")}
    for path in files.values():
        path.touch()
    program = stand_in("""
fds = {f"fd:{n}": os.path.basename(os.readlink(f"/proc/self/fd/{n}")).partition(":")[0]
       for n in range(200) if os.path.exists(f"/proc/self/fd/{n}")}
flags = {flag: fds.pop(value, value) for flag, value in zip(sys.argv[1::2], sys.argv[2::2])}
facts = [flags, fds, open("/proc/self/environ").read(), os.getsid(0) == os.getpid(),
         list(signal.pthread_sigmask(signal.SIG_BLOCK, []))]
report(ENDED, 0, json.dumps(facts).encode())
""")
    with open(tmp_path / "log", "w") as log, Owner(stderr=log, pass_fds=[log.fileno()]) as owner:
        owner.start(program=program, console=2, cmdline="quiet a=b", cpus=2, **files)
        flags, other_fds, environment, leads_session, blocked = json.loads(owner.ending()[1])
    assert flags == {"--control": "socket", "--memory": str(128 << 20), "--cpus": "2",
                     "--kernel": "kernel", "--cmdline": "quiet a=b", "--read-only-disk": "image",
                     "--cow-disk": "overlay", "--cow-base": "base", "--console": "log"}
    assert other_fds == {"fd:0": "null", "fd:1": "null", "fd:2": "null"}
    assert (environment, leads_session, blocked) == ("", True, [])


def test_no_monitor_can_grow_its_scratch_file_past_the_cap(owner, stand_in, tmp_path):
    (tmp_path / "overlay").touch()
    owner.start(overlay=tmp_path / "overlay", max_file=8192, program=stand_in("""
import resource
disk = int(sys.argv[sys.argv.index("--cow-disk") + 1][3:])
facts = [resource.getrlimit(resource.RLIMIT_FSIZE), os.write(disk, bytes(9000))]
for grow in (lambda: os.pwrite(disk, b"x", 8192), lambda: os.ftruncate(disk, 8193)):
    try:
        grow()
    except OSError as error:
        facts.append(error.errno)
report(ENDED, 0, json.dumps(facts).encode())
"""))
    assert json.loads(owner.ending()[1]) == [[8192, 8192], 8192, errno.EFBIG, errno.EFBIG]


def test_a_missing_program_is_named_and_nothing_leaks(owner, tmp_path):
    owner.configure(program=tmp_path / "absent")
    before = os.listdir(f"/proc/{owner.process.pid}/fd")
    status, complaint = owner.call("start")
    assert status == -errno.ENOENT and str(tmp_path / "absent") in complaint
    assert os.listdir(f"/proc/{owner.process.pid}/fd") == before


@pytest.mark.parametrize("code", [
    "control.send(b'short')",
    "control.send(struct.pack('HHI600s', 1, ENDED, 0, b'long'))",
    "report(ENDED, 0, version=2)",
    "report(ENDED, 99)",
    "report(WRITTEN, 0)",
])
def test_a_monitor_that_breaks_the_protocol_is_killed(owner, stand_in, code):
    pid = owner.start(program=stand_in(code + "; signal.pause()"))
    end, cause = owner.ending()
    assert end == HOST_FAILURE and "protocol" in cause
    wait_until(lambda: not is_alive(pid))


@pytest.mark.parametrize("text, shown", [(b"x" * 504, "x" * 503), (b"one\ntwo", "one")],
                         ids=["unterminated", "two lines"])
def test_a_cause_is_one_bounded_line(owner, stand_in, text, shown):
    owner.start(program=stand_in(f"report(ENDED, 0, {text!r})"))
    assert owner.ending() == (GUEST_RESET, shown)


def test_the_cause_survives_unread_requests_and_repeated_asking(owner, stand_in, tmp_path):
    owner.start(program=stand_in("import select; select.select([control], [], [])\n"
                                 "report(ENDED, 0, b'rebooted')"))
    assert owner.call("connect", 1) == (0, "")
    status, complaint = owner.call("snapshot", tmp_path / "snapshot")
    assert status == -errno.EPIPE and complaint.endswith(": rebooted")
    assert owner.call("connect", 1) == (0, "")
    assert owner.ending() == owner.ending() == (GUEST_RESET, "rebooted")


def test_requests_carry_their_descriptors(owner, stand_in, tmp_path):
    owner.start(program=stand_in("""
for code in (0, 28, None):
    fields, fd = request()
    os.write(fd, repr(fields).encode())
    if code is not None:
        report(WRITTEN, code, b"the disk is full")
signal.pause()
"""))
    assert owner.call("snapshot", tmp_path / "first") == (0, "")
    assert (tmp_path / "first").read_text() == "(1, 2, 0)"
    assert owner.call("snapshot", tmp_path / "second") == (-errno.ENOSPC, "the disk is full")
    assert owner.call("connect", 52)[1] == "(1, 1, 52)"
    assert owner.call("ending", 0)[0] == -errno.ETIMEDOUT
    assert owner.call("cpu")[0] > 0


def test_a_silent_end_is_explained(owner, stand_in):
    owner.start(program=stand_in("os._exit(7)"))
    assert owner.ending() == (HOST_FAILURE, "the monitor exited with status 7")
    owner.call("destroy")
    os.kill(owner.start(program=stand_in("signal.pause()")), signal.SIGKILL)
    assert owner.ending() == (HOST_FAILURE, "the monitor was killed by signal 9 (Killed)")


@pytest.mark.parametrize("on_child", [signal.SIG_DFL, signal.SIG_IGN])
def test_destroy_ends_a_stopped_monitor_and_leaves_no_zombie(stand_in, on_child):
    with Owner(preexec_fn=lambda: signal.signal(signal.SIGCHLD, on_child)) as owner:
        pid = owner.start(program=stand_in("signal.pause()"))
        os.kill(pid, signal.SIGSTOP)
        owner.call("destroy")
        assert not is_alive(pid)
        wait_until(lambda: not process_status(pid))
        assert owner.call("destroy") == (0, "")
