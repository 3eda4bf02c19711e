"""The kept interpreter: runs one cell after another in __main__, as a notebook does.

guest/init/kept.c starts this with a packet socket as descriptor 3. A packet with three descriptors
is a call: its stdin, a file of the words that tools/mayfly/plan/keep.c composed, and a file for
what the cell displays. The answer is one byte, the exit code. A packet with none goes before each
SIGINT, so that an interrupt which comes before the cell has begun is not missed.
"""
from __future__ import annotations

import _socket
import array
import contextlib
import importlib.util
import io
import os
import signal
import sys
import time
import traceback

from mayfly_cells import EventLoop, PlainCells
from mayfly_displays import Displays, Figures
from mayfly_ipython import IPythonCells
from mayfly_streams import flush_output, replace_stdin, restore_output, set_aside

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator

OWN_FILE = sys._getframe().f_code.co_filename
AGENT_FD = 3


class Call:
    """Words of the form KEY=VALUE. A key may be missing or repeated."""

    def __init__(self, fd: int) -> None:
        with open(fd, "rb") as file:
            file.seek(0)
            self.words = [os.fsdecode(word).partition("=") for word in file.read().split(b"\0")]

    def all(self, wanted: str) -> list[str]:
        return [value for key, _, value in self.words if key == wanted]

    def one(self, wanted: str) -> str:
        return "".join(self.all(wanted))


def reseed() -> None:
    for name in ("random", "numpy.random"):
        with contextlib.suppress(KeyError, AttributeError):
            sys.modules[name].seed()
    if "tempfile" in sys.modules:
        setattr(sys.modules["tempfile"], "_name_sequence", None)


@contextlib.contextmanager
def variable_set(assignment: str) -> Iterator[None]:
    name, _, value = assignment.partition("=")
    before = os.environ.get(name)
    folders = value.split(os.pathsep) if name == "PYTHONPATH" else []
    os.environ[name] = value
    sys.path[:0] = folders
    time.tzset()
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if before is not None:
            os.environ[name] = before
        for folder in folders:
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)
        time.tzset()


@contextlib.contextmanager
def folder_entered(path: str) -> Iterator[None]:
    before = os.open(".", os.O_PATH)
    try:
        os.chdir(path)
        yield
    finally:
        os.fchdir(before)
        os.close(before)


def hide_own_frames(report: traceback.TracebackException | None, runner: str) -> None:
    """`runner` is how the files of whatever ran the cell begin."""
    if not report:
        return
    frames = [frame for frame in report.stack if frame.filename != OWN_FILE]
    while frames and (frames[0].filename.startswith(runner) or "/asyncio/" in frames[0].filename):
        del frames[0]
    report.stack[:] = frames
    for inner in (report.__cause__, report.__context__,
                  *(getattr(report, "exceptions", None) or ())):
        hide_own_frames(inner, runner)


class Notebook:
    def __init__(self) -> None:
        self.agent = _socket.socket(fileno=set_aside(AGENT_FD))
        os.close(AGENT_FD)
        self.spare_stdout, self.spare_stderr = set_aside(1), set_aside(2)
        self.variables = vars(sys.modules["__main__"])
        self.displays = Displays()
        self.figures = Figures(self.displays)
        self.loop = EventLoop()
        self.plain = PlainCells(self.variables, self.figures, self.loop)
        self.ipython: IPythonCells | None = None
        self.cell_count = 0
        self.sandbox: str | None = None
        self.interruptible = False

    def on_interrupt(self, *_: object) -> None:
        if self.interruptible:
            raise KeyboardInterrupt

    def explain(self, error: BaseException) -> int:
        """Prints what Python would as it ended of this, and returns the exit code."""
        if isinstance(error, SystemExit) and error.code in (None, 0):
            return 0
        flush_output()
        with contextlib.suppress(Exception):
            report = traceback.TracebackException.from_exception(error)
            hide_own_frames(report, self.ipython.folder if self.ipython else OWN_FILE)
            text = "".join(report.format())
            self.displays.write(error_name=type(error).__name__, error_text=report, traceback=text)
            if isinstance(error, SystemExit):
                text = "" if isinstance(error.code, int) else f"{error.code}\n"
            if not self.displays.quiet:
                sys.stderr.write(text)
        code = error.code if isinstance(error, SystemExit) else None
        return code & 0xFF if isinstance(code, int) else 1

    def start_ipython(self, wish: str) -> None:
        if not wish or self.ipython:
            return
        try:
            self.ipython = IPythonCells(self.figures, self.loop)
        except ImportError:
            if wish == "required":
                sys.exit("mayfly: the image has no IPython: use --image data, or no --ipython")

    def run_cell(self, call: Call) -> None:
        with open(call.one("source"), "rb") as file:
            source = importlib.util.decode_source(file.read())
        self.start_ipython(call.one("ipython"))
        if not source.strip():
            return
        self.cell_count += 1
        self.displays.write(count=self.cell_count)
        name = call.one("name")
        # A file may come again with other lines, while functions from its first text live on.
        label = f"<cell {self.cell_count}: {name}>" if name else f"<cell {self.cell_count}>"
        as_script = bool(call.one("script"))
        sys.argv = [call.one("source") if as_script else name or "-c", *call.all("arg")]
        self.variables.pop("__file__", None)
        if name or as_script:
            self.variables["__file__"] = call.one("source")
        (self.ipython or self.plain).run(source, call.one("source") if as_script else label,
                                         as_script)

    def run_in_setting(self, call: Call, setting: contextlib.ExitStack) -> None:
        if self.sandbox is None:
            os.chdir(call.one("usual_workdir") or ".")
            sys.path.insert(1, os.path.dirname(call.one("source")))
        elif self.sandbox != call.one("sandbox"):
            reseed()
        self.sandbox = call.one("sandbox")
        for assignment in call.all("env"):
            setting.enter_context(variable_set(assignment))
        for path in call.all("workdir"):
            setting.enter_context(folder_entered(path))
        self.figures.skips_saved = bool(call.one("plots_once"))
        importlib.invalidate_caches()
        self.interruptible = True
        if self.interrupt_is_waiting():
            raise KeyboardInterrupt
        self.run_cell(call)

    def interrupt_is_waiting(self) -> bool:
        try:
            return bool(self.agent.recv(1, _socket.MSG_DONTWAIT))
        except BlockingIOError:
            return False

    def answer(self, call: Call) -> int:
        code = 0
        try:
            with contextlib.ExitStack() as setting:
                try:
                    try:
                        self.run_in_setting(call, setting)
                    except (Exception, SystemExit) as error:
                        code = self.explain(error)
                    self.figures.show_all()
                finally:
                    self.interruptible = False
        except BaseException as error:
            code = self.explain(error)
        flush_output()
        return code

    def serve(self) -> None:
        pid = os.getpid()
        sys.meta_path.insert(0, self.figures)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        while True:
            signal.signal(signal.SIGINT, self.on_interrupt)
            self.loop.run_until_readable(self.agent.fileno())
            packet, attached, _, _ = self.agent.recvmsg(1, 64)
            if not packet:
                os._exit(0)
            if not attached:
                continue
            stdin, words, cell = array.array("i", attached[0][2])
            call = Call(words)
            self.displays.begin_call(set_aside(cell), bool(call.one("quiet")))
            os.close(cell)
            replace_stdin(stdin)
            restore_output("stdout", 1, self.spare_stdout)
            restore_output("stderr", 2, self.spare_stderr)
            code = self.answer(call)
            if os.getpid() != pid:  # the cell forked, and this is the child
                os._exit(code)
            if call.one("script"):
                sys.exit(code)
            self.agent.send(bytes([code]))
