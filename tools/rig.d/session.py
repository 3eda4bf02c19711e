"""One command's streams, signals and terminal. rig.h defines the protocol."""

import enum
import os
import resource
import select
import signal
import socket
import struct
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from machine import Machine, RigError

VERSION = 2
CHUNK_SIZE = 32764
BOOT_TIMEOUT_SECONDS = 600
NUDGE_SECONDS = 5
SI_KERNEL = 0x80
FORWARDED_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM,
                     signal.SIGUSR1, signal.SIGUSR2}
LENGTH = struct.Struct("<I")
MESSAGE = struct.Struct("<II")

Message = enum.IntEnum("Message", "READY SPEC STARTED EXITED SIGNAL SIGNAL_GROUP RESIZE CLOSE")
Spec = list[tuple[str, str | bytes | int]]


def receive(port: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        part = port.recv(size - len(data))
        if not part:
            raise ConnectionError
        data += part
    return data


def write_all(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data):]
        except BlockingIOError:
            select.select([], [fd], [])


def read_stdin() -> bytes:
    while True:
        try:
            return os.read(0, CHUNK_SIZE)
        except BlockingIOError:
            select.select([0], [], [])
        except OSError:
            return b""


def owns_terminal() -> bool:
    if not (os.isatty(0) and os.isatty(1)):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True  # It is not our controlling terminal, so there is no background to be in.


def window_size() -> int:
    rows, columns = termios.tcgetwinsize(1)
    return rows << 16 | columns


def describe_caller() -> Spec:
    umask = os.umask(0)
    os.umask(umask)
    files, max_files = (min(limit, 1 << 20) for limit in resource.getrlimit(resource.RLIMIT_NOFILE))
    return [("uid", os.geteuid()), ("gid", os.getegid()),
            *(("group", gid) for gid in os.getgroups()),
            ("umask", umask), ("files", files), ("max_files", max_files),
            ("hostname", socket.gethostname()), ("time_ns", time.time_ns())]


def start_thread(target: Callable[..., None], *arguments: int) -> threading.Thread:
    def run() -> None:
        # The main thread notices a machine that has gone, and reports it.
        with suppress(ConnectionError):
            target(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


class Session:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        *self._streams, self._control = machine.ports
        self._saved_terminal = termios.tcgetattr(0) if owns_terminal() else None
        self._running = False
        self._lost_output: OSError | None = None

    def run(self, spec: Spec) -> int:
        """Returns the command's exit code once all of its output is written."""
        signals = {each for each in FORWARDED_SIGNALS if signal.getsignal(each) != signal.SIG_IGN}
        signals.add(signal.SIGWINCH)
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        # In the background, reading the terminal should fail and not stop us.
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        start_thread(self._relay_signals, *signals)
        try:
            self._start_command(spec)
            with self._raw_terminal():
                code = self._relay_until_exit()
        except ConnectionError:
            raise RigError(f"the machine stopped early:\n{self._machine.log()}") from None
        except TimeoutError:
            raise RigError(f"the machine did not start:\n{self._machine.log()}") from None
        if self._lost_output:
            raise RigError(f"cannot write the command's output: {self._lost_output.strerror}")
        return code

    def _start_command(self, spec: Spec) -> None:
        self._control.settimeout(BOOT_TIMEOUT_SECONDS)
        self._expect(Message.READY)
        terminal = self._saved_terminal is not None
        spec = [("version", VERSION), *spec, *describe_caller(),
                ("terminal", int(terminal)), ("size", window_size() if terminal else 0),
                # After 2>&1, only a single stream keeps the order of the writes.
                ("merged", int(os.path.sameopenfile(1, 2)))]
        text = b"".join(
            b"%b=%b\0" % (key.encode(), os.fsencode(str(v) if isinstance(v, int) else v))
            for key, v in spec)
        self._control.sendall(MESSAGE.pack(Message.SPEC, len(text)) + text)
        self._expect(Message.STARTED)
        self._control.settimeout(None)

    def _relay_until_exit(self) -> int:
        self._running = True
        self._resize()
        start_thread(self._relay_input)
        start_thread(self._nudge)
        outputs = [start_thread(self._relay_output, fd) for fd in (1, 2)]
        code = self._expect(Message.EXITED)
        self._running = False
        for thread in outputs:
            thread.join()
        return code

    def _expect(self, wanted: Message) -> int:
        kind, value = MESSAGE.unpack(receive(self._control, MESSAGE.size))
        if kind != wanted:
            raise RigError("the initramfs does not match the launcher; run make")
        return int(value)

    def _send(self, kind: Message, value: int) -> None:
        self._control.sendall(MESSAGE.pack(kind, value))

    def _resize(self) -> None:
        if self._running and self._saved_terminal:
            self._send(Message.RESIZE, window_size())

    def _nudge(self) -> None:
        """With nested guests, the emulated CPU can miss a timer's interrupt and then idle for ever.
        Any other interrupt wakes it, and signal 0 does nothing else."""
        while True:
            time.sleep(NUDGE_SECONDS)
            self._send(Message.SIGNAL, 0)

    def _relay_input(self) -> None:
        while data := read_stdin():
            self._streams[0].sendall(LENGTH.pack(len(data)) + data)
        self._streams[0].sendall(LENGTH.pack(0))

    def _relay_output(self, fd: int) -> None:
        port, wanted = self._streams[fd], True
        while size := LENGTH.unpack(receive(port, LENGTH.size))[0]:
            data = receive(port, size)
            try:
                if wanted:
                    write_all(fd, data)
            except OSError as error:
                wanted = False
                if not isinstance(error, BrokenPipeError):
                    self._lost_output = error
                self._send(Message.CLOSE, fd)

    def _relay_signals(self, *signals: int) -> None:
        while True:
            info = signal.sigwaitinfo(signals)
            if info.si_signo == signal.SIGWINCH:
                self._resize()
            elif self._running:
                # A terminal signals a whole process group, and kill only the process.
                from_terminal = info.si_code == SI_KERNEL
                self._send(Message.SIGNAL_GROUP if from_terminal else Message.SIGNAL, info.si_signo)
            else:
                self._restore_terminal()
                os._exit(128 + info.si_signo)  # The machine dies with us.

    @contextmanager
    def _raw_terminal(self) -> Iterator[None]:
        if self._saved_terminal:
            tty.setraw(0, termios.TCSADRAIN)
        try:
            yield
        finally:
            self._restore_terminal()

    def _restore_terminal(self) -> None:
        if self._saved_terminal:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, self._saved_terminal)
