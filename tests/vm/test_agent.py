"""The agent alone, in a guest that lasts: the parts of its protocol that one `run` never uses."""
import struct
import subprocess
from contextlib import contextmanager

import pytest

from support import agent
from support.agent import Failure, Stream
from support.bare_monitor import RESET, Monitor
from support.command import MIB
from support.host import wait_until
from support.paths import LIB
from support.system_calls import NUMBERS


def make_disk(path):
    subprocess.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", path, "32M"],
                   check=True, capture_output=True)
    return path


def start_guest(folder, disk):
    return Monitor(folder / "console", "--kernel", LIB / "vmlinux", "--initrd", LIB / "initrd.cpio",
                   "--cmdline", "console=ttyS0 quiet", "--vsock", folder / "vsock",
                   "--read-only-disk", LIB / "images/python/rootfs.erofs", "--disk", disk)


@contextmanager
def booted(folder, disk):
    """Gives a function that opens a stream."""
    def connect(user="job"):
        return Stream(folder / "vsock", user)

    def answers():
        assert monitor.process.poll() is None, monitor.output()
        try:
            connect().close()
        except OSError:
            return False
        return True

    with start_guest(folder, disk) as monitor:
        wait_until(answers)
        yield connect


@pytest.fixture(scope="module")
def connect(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent")
    with booted(folder, make_disk(folder / "disk")) as function:
        yield function


def test_streams_run_side_by_side_and_a_closed_one_takes_its_job_along(connect):
    with connect() as first:
        first.prepare("")
    with connect() as second, connect() as third:
        second.start("sh", "-c", "sleep 999 & echo $! >/tmp/pid; echo ready; wait")
        second.read_until(b"ready")
        third.output("sh", "-c", "kill -0 $(cat /tmp/pid)")
        second.close()
        third.output("sh", "-c", "while kill -0 $(cat /tmp/pid); do sleep 0.1; done")


def test_a_stream_goes_on_after_a_kill_and_after_a_lack_of_memory(connect):
    with connect() as stream:
        stream.start("yes")
        stream.send(agent.KILL)
        assert stream.finish()[0] == agent.KILLED
        stream.send(agent.STDIN, b"for the job that has ended")
        stream.start("tail", "/dev/zero", memory=8 * MIB)
        assert stream.finish()[0] == agent.OUT_OF_MEMORY
        assert stream.output("cat", flags=agent.NO_STDIN) == ""


def test_a_terminal_has_a_size_and_takes_ctrl_c(connect):
    with connect() as stream:
        stream.start("sh", "-c", "stty size </dev/tty; read line; stty size >/dev/stderr; exec cat",
                     flags=agent.TERMINAL, window=(24, 80))
        stream.read_until(b"24 80\r\n")
        stream.send(agent.RESIZE, struct.pack("HH", 50, 132))
        stream.send(agent.STDIN, b"\n")
        stream.read_until(b"50 132\r\n")
        stream.send(agent.STDIN, b"echoed and copied\n")
        stream.read_until(b"copied\r\nechoed")
        stream.send(agent.STDIN, b"\x03")
        assert stream.finish()[:2] == (agent.SIGNALED, 2)
        assert stream.output("cat", flags=agent.TERMINAL | agent.NO_STDIN) == ""


def test_a_large_stack_is_as_large_as_memory(connect):
    with connect() as stream:
        output = stream.output("sh", "-c", "ulimit -s", flags=agent.LARGE_STACK, memory=64 * MIB)
        assert output == "65536\n"


def test_the_default_user_may_make_the_calls_that_distributions_restrict(connect):
    script = f"""if True:
        import ctypes, os, struct
        libc, numbers = ctypes.CDLL(None, use_errno=True), {NUMBERS}
        def call(name, *arguments):
            assert libc.syscall(numbers[name], *arguments) >= 0, (name, ctypes.get_errno())
        def padded(*fields):
            return ctypes.create_string_buffer(struct.pack(*fields), 128)
        call("io_uring_setup", 1, padded(""))
        call("userfaultfd", 0)
        call("perf_event_open", padded("II", 1, 128), 0, -1, -1, 0)  # a software clock
        call("bpf", 0, padded("IIII", 2, 4, 4, 1), 16)  # creates an array
        os.open("/dev/fuse", os.O_RDWR)
        call("unshare", 0x10020000)  # users and mounts
        call("mount", b"none", b"/tmp", b"tmpfs", 0, None)
    """
    with connect() as stream:
        assert stream.output("python3", "-c", script) == ""


def test_fetch_gives_only_what_the_user_can_read_within_the_limits(connect):
    with connect("root") as stream:
        stream.put("/tmp/tree/secret", b"hidden", mode=0o600)
        stream.put("/tmp/tree/inner/file", b"seen")
        stream.put("/tmp/tree/link", b"inner", kind=agent.LINK)
        assert stream.fetch("/tmp/tree/secret") == {"secret": b"hidden"}
    with connect() as stream:
        tree = {"tree": agent.FOLDER, "tree/secret": agent.SPECIAL, "tree/link": agent.LINK,
                "tree/inner": agent.FOLDER, "tree/inner/file": b"seen"}
        assert stream.fetch("/tmp/tree/", size=4, entries=5, depth=3) == tree
        cut = {**tree, "tree/inner/file": agent.PAST_LIMIT}
        assert stream.fetch("/tmp/tree", size=3) == stream.fetch("/tmp/tree", depth=2) == cut
        assert list(stream.fetch("/tmp/tree", entries=1).values())[1:] == [agent.PAST_LIMIT]
        with pytest.raises(Failure, match="/tmp/absent.*No such file"):
            stream.fetch("/tmp/absent")


def test_a_link_that_a_job_left_does_not_redirect_a_copy(connect):
    with connect() as stream:
        stream.output("sh", "-c", "ln -s /etc/hostname file; ln -s /etc folder")
        stream.put("/job/file", b"new ")
        assert stream.output("cat", "file", "/etc/hostname") == "new mayfly\n"
        stream.put("/job/folder/hostname", b"new")
        with pytest.raises(Failure, match="Permission denied"):
            stream.replies()


def test_preloaded_modules_are_there_unless_a_local_file_shadows_one(connect):
    script = b"import sys; print('colorsys' in sys.modules)"
    for neighbour, preloaded in ("other.py", "True\n"), ("colorsys.py", "False\n"):
        with connect() as stream:
            stream.prepare("python", "colorsys")
            stream.put("/job/preload/x.py", script)
            stream.put(f"/job/preload/{neighbour}")
            assert stream.output("python3", "preload/x.py", flags=agent.USE_RUNNER) == preloaded


def test_a_preloaded_generator_is_reseeded(connect):
    with connect("root") as stream:
        stream.put("/usr/lib/python3.11/seeded.py", b"import random; random.seed(1); print('hm')")
        stream.prepare("python", "seeded")
        stream.put("/job/x.py", b"import sys, random\n"
                   b"print('seeded' in sys.modules, random.random() == random.Random(1).random())")
        assert stream.output("python3", "x.py", flags=agent.USE_RUNNER) == "True False\n"


def test_a_module_that_cannot_be_preloaded_is_named(connect):
    with connect() as stream, pytest.raises(Failure, match="No module named 'absent'") as caught:
        stream.prepare("python", "absent")
    assert caught.value.args[0] == agent.FAULT_REQUEST


def test_a_used_disk_boots_with_its_files(tmp_path):
    disk = make_disk(tmp_path / "disk")
    with booted(tmp_path, disk) as connect, connect() as stream:
        stream.put("/job/kept", b"still here")
        stream.send(agent.SYNC)
        assert stream.replies() == []
    (tmp_path / "vsock").unlink(missing_ok=True)
    with booted(tmp_path, disk) as connect, connect() as stream:
        assert stream.output("cat", "kept") == "still here"


def test_a_failed_boot_says_why_and_ends_the_guest(tmp_path):
    (tmp_path / "disk").write_bytes(bytes(MIB))
    with start_guest(tmp_path, tmp_path / "disk") as monitor:
        assert monitor.ending()[0] == RESET
        assert b"mayfly-init: cannot mount /dev/vdb as ext4" in monitor.output()


def test_the_agent_refuses_to_run_outside_a_guest():
    done = subprocess.run([LIB / "mayfly-init"], capture_output=True, text=True)
    assert done.returncode == 125 and "only as the first process of a guest" in done.stderr


def test_the_memory_of_a_job_is_freed_once_its_stream_goes_on(connect):
    def anonymous_kib():
        return int(stream.output("grep", "AnonPages", "/proc/meminfo").split()[1])

    with connect() as stream:
        before = anonymous_kib()
        stream.output("python3", "-c", "import os; held = b'x' * (24 << 20); os._exit(0)")
        wait_until(lambda: anonymous_kib() < before + (8 << 10))


def test_what_an_image_starts_while_its_runner_warms_up_is_not_left_outside_the_job(connect):
    # The hook runs at the first import of json, which the runner makes.
    hook = b"""import os, sys
def start(event, arguments):
    if event == "import" and arguments[0] == "_json" and os.fork() == 0:
        os.execv("/bin/sleep", ["sleep", "987"])
sys.addaudithook(start)"""
    with connect("root") as stream:
        stream.put("/usr/lib/python3.11/sitecustomize.py", hook)
        stream.prepare("python")
        stream.put("/job/x.py", b"import os; os.unlink('/usr/lib/python3.11/sitecustomize.py'); "
                   b"print('mayfly-runner' in open('/proc/self/maps').read())")
        assert stream.output("python3", "x.py", flags=agent.USE_RUNNER) == "True\n"
        assert "sleep 987" not in stream.output("ps")
