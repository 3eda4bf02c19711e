"""mayfly-vmm alone, with guests of a few instructions or of Linux and busybox."""
import shutil
import socket
import struct
import subprocess

from support.command import MIB
from support.host import wait_until
from support.paths import BIN

CONNECT, SNAPSHOT, WRITTEN, ENDED, LIST_PAGES = range(1, 6)
RESET, HALTED, FAULT, BAD_SNAPSHOT, HOST_FAILURE = range(5)

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
"""


def busybox_initrd(path, script):
    root = path.with_suffix(".d")
    (root / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    (root / "init").write_text(INIT + script)
    (root / "init").chmod(0o755)
    subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-D", root, "-O", path],
                   input=b"bin\nbin/busybox\ninit\n", check=True)
    return path


def disk(path, content=b"", size=MIB):
    path.write_bytes(content.ljust(size, b"\0"))
    return path


def assert_refused(arguments, words):
    result = subprocess.run([BIN / "mayfly-vmm", *map(str, arguments)], capture_output=True,
                            text=True)
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.count("\n") == 1 and words in result.stderr


def listed_pages(page_list):
    """Whether each page of the list was written, by its number."""
    magic, version, count = struct.unpack_from("<8sII", page_list)
    assert (magic, version, len(page_list)) == (b"MAYFLYPL", 1, 16 + 8 * count)
    return {page: bool(written)
            for first, pages, written in struct.iter_unpack("<IHH", page_list[16:])
            for page in range(first, first + pages)}


class Monitor:
    """A running monitor with a control socket, and its console in a file."""

    def __init__(self, console, *arguments):
        self.console = console
        self.control, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with far:
            self.process = subprocess.Popen(
                [BIN / "mayfly-vmm", *map(str, arguments), "--console", console,
                 "--control", f"fd:{far.fileno()}"], pass_fds=[far.fileno()])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.control.close()
        self.process.kill()
        self.process.wait()

    def output(self):
        return self.console.read_bytes() if self.console.exists() else b""

    def numbers(self):
        """One for each whole line, whose letters a to p are hexadecimal digits, lowest first."""
        return [sum(digit - ord("a") << 4 * place for place, digit in enumerate(line))
                for line in self.output().split(b"\n")[:-1]]

    def await_output(self, text):
        wait_until(lambda: text in self.output() or self.process.poll() is not None)
        assert text in self.output(), self.report()

    def report(self):
        message = self.control.recv(1024)
        assert message, f"the monitor exited with {self.process.wait()} and no report"
        version, kind, code, text = struct.unpack("HHI504s", message)
        assert version == 1
        return kind, code, text.rstrip(b"\0").decode()

    def request_file(self, kind, path):
        with open(path, "r+b" if path.exists() else "wb") as file:
            socket.send_fds(self.control, [struct.pack("HHI", 1, kind, 0)], [file.fileno()])
        return self.report()

    def snapshot(self, path):
        assert self.request_file(SNAPSHOT, path) == (WRITTEN, 0, "")
        return path

    def ending(self):
        kind, code, text = self.report()
        assert kind == ENDED
        self.process.wait()
        return code, text
