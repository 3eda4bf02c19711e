"""The kept interpreter: runs one cell after another in __main__, as a notebook does.

guest/init/kept.c starts this in a namespace of its own, with a packet socket as descriptor 3.
A packet with two descriptors is a call: its stdin, and a file of the words that
tools/mayfly/plan/keep.c composed. The answer is one byte, the exit code. A packet with none goes
before each SIGINT, so that an interrupt which comes before the cell has begun is not missed.

It must run on any image's Python, from 3.7 on, and so uses only the standard library.
"""

from __future__ import annotations

import sys

# The user's files must not stand in for these modules.
USER_PATH = sys.path[:]
sys.path[:] = filter(None, USER_PATH)

import _socket  # noqa: E402
import array  # noqa: E402
import ast  # noqa: E402
import contextlib  # noqa: E402
import fcntl  # noqa: E402
import importlib.util  # noqa: E402
import io  # noqa: E402
import linecache  # noqa: E402
import os  # noqa: E402
import signal  # noqa: E402
import time  # noqa: E402
import tokenize  # noqa: E402
import traceback  # noqa: E402

try:
    import ctypes
    LIBC: ctypes.CDLL | None = ctypes.CDLL(None)
except (ImportError, OSError):
    LIBC = None

sys.path[:] = USER_PATH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any, Iterator

OWN_FILE = sys._getframe().f_code.co_filename
AGENT_FD = 3
FIRST_PRIVATE_FD = 100  # clear of the numbers that programs pick for themselves
OUT_FOLDER = "/job/out"
PYPLOT = "matplotlib.pyplot"


class Figures:
    """Saves what matplotlib would show. As an import hook, it meets pyplot when the user does."""

    def __init__(self) -> None:
        self.count = 0

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != PYPLOT:
            return None
        sys.meta_path.remove(self)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_adapt(module: Any) -> None:
                load(module)
                if module.__name__ == PYPLOT:
                    module.show = lambda *_, **__: self.show_all()
                    module.Figure.show = lambda figure, *_, **__: self.show(figure)

            setattr(spec.loader, "exec_module", load_and_adapt)
        return spec

    def show(self, figure: Any) -> None:
        picture = io.BytesIO()
        try:
            figure.savefig(picture, format="png", bbox_inches="tight")
        finally:
            # Even one that cannot be drawn, or it would fail every later call.
            if PYPLOT in sys.modules:
                sys.modules[PYPLOT].close(figure)
        os.makedirs(OUT_FOLDER, exist_ok=True)
        while True:
            self.count += 1
            with contextlib.suppress(FileExistsError):
                with open(f"{OUT_FOLDER}/figure-{self.count}.png", "xb") as file:
                    file.write(picture.getvalue())
                return

    def show_all(self) -> None:
        pyplot = sys.modules.get(PYPLOT)
        if pyplot:
            for number in pyplot.get_fignums():
                self.show(pyplot.figure(number))

    def show_if_figure(self, value: object) -> None:
        if isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
            self.show(value)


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


def set_aside(fd: int) -> int:
    return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_PRIVATE_FD)


def replace_stdin(fd: int) -> None:
    """Also forgets what Python and C have read ahead."""
    os.dup2(fd, 0)
    os.set_inheritable(0, True)
    if fd != 0:
        os.close(fd)
    sys.stdin = open(0, encoding=sys.getfilesystemencoding(), errors="surrogateescape",
                     newline="\n", closefd=False)
    setattr(sys, "__stdin__", sys.stdin)
    if LIBC:
        with contextlib.suppress(AttributeError, ValueError):
            stream = ctypes.c_void_p.in_dll(LIBC, "stdin")
            LIBC["__fpurge"](stream)
            LIBC.clearerr(stream)


def restore_output(name: str, fd: int, spare: int) -> None:
    """An earlier cell may have closed or redirected it."""
    os.dup2(spare, fd)
    stream = getattr(sys, name, None)
    with contextlib.suppress(ValueError):  # it was detached
        if stream is not None and not getattr(stream, "closed", False):
            return
    stream = open(fd, "w", buffering=1, errors="backslashreplace", closefd=False)
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()
    if LIBC:
        LIBC.fflush(None)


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


def ends_in_semicolon(source: str) -> bool:
    if ";" not in source:
        return False
    words = [token.string for token in tokenize.generate_tokens(io.StringIO(source).readline)
             if token.type != tokenize.COMMENT and token.string.strip()]
    return words[-1] == ";"


def hide_own_frames(report: traceback.TracebackException | None) -> None:
    if report:
        report.stack[:] = [frame for frame in report.stack if frame.filename != OWN_FILE]
        for inner in (report.__cause__, report.__context__,
                      *(getattr(report, "exceptions", None) or ())):
            hide_own_frames(inner)


def explain(error: BaseException) -> int:
    """Prints what Python would as it ended of this, and returns the exit code."""
    if isinstance(error, SystemExit) and (error.code is None or isinstance(error.code, int)):
        return (error.code or 0) & 0xFF
    flush_output()
    with contextlib.suppress(Exception):
        if isinstance(error, SystemExit):
            print(error.code, file=sys.stderr)
        else:
            report = traceback.TracebackException.from_exception(error)
            hide_own_frames(report)
            sys.stderr.write("".join(report.format()))
    return 1


class Notebook:
    def __init__(self) -> None:
        self.agent = _socket.socket(fileno=set_aside(AGENT_FD))
        os.close(AGENT_FD)
        self.spare_stdout, self.spare_stderr = set_aside(1), set_aside(2)
        self.variables = vars(sys.modules["__main__"])
        self.figures = Figures()
        self.cell_count = 0
        self.sandbox: str | None = None
        self.interruptible = False

    def on_interrupt(self, *_: object) -> None:
        if self.interruptible:
            raise KeyboardInterrupt

    def run_cell(self, call: Call) -> None:
        with open(call.one("source"), "rb") as file:
            source = importlib.util.decode_source(file.read())
        self.cell_count += 1
        name = call.one("name")
        # A file may come again with other lines, while functions from its first text live on.
        label = f"<cell {self.cell_count}: {name}>" if name else f"<cell {self.cell_count}>"
        linecache.cache[label] = (
            len(source), None, [line + "\n" for line in source.split("\n")], label)
        sys.argv = [name or "-c", *call.all("arg")]
        self.variables.pop("__file__", None)
        if name:
            self.variables["__file__"] = call.one("source")

        tree = compile(source, label, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        last = None
        if tree.body and isinstance(tree.body[-1], ast.Expr) and not ends_in_semicolon(source):
            last = compile(ast.Expression(tree.body.pop().value), label, "eval", dont_inherit=True)
        exec(compile(tree, label, "exec", dont_inherit=True), self.variables)
        if last:
            value = eval(last, self.variables)
            sys.displayhook(value)
            self.figures.show_if_figure(value)

    def run_in_setting(self, call: Call, setting: contextlib.ExitStack) -> None:
        if self.sandbox is None:
            os.chdir(call.one("usual_workdir"))
            sys.path.insert(1, os.path.dirname(call.one("source")))
        elif self.sandbox != call.one("sandbox"):
            reseed()
        self.sandbox = call.one("sandbox")
        for assignment in call.all("env"):
            setting.enter_context(variable_set(assignment))
        for path in call.all("workdir"):
            setting.enter_context(folder_entered(path))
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
                        code = explain(error)
                    self.figures.show_all()
                finally:
                    self.interruptible = False
        except BaseException as error:
            code = explain(error)
        flush_output()
        return code

    def serve(self) -> None:
        pid = os.getpid()
        sys.meta_path.insert(0, self.figures)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        while True:
            signal.signal(signal.SIGINT, self.on_interrupt)
            packet, attached, _, _ = self.agent.recvmsg(1, 64)
            if not packet:
                os._exit(0)
            if not attached:
                continue
            stdin, words = array.array("i", attached[0][2])
            call = Call(words)
            replace_stdin(stdin)
            restore_output("stdout", 1, self.spare_stdout)
            restore_output("stderr", 2, self.spare_stderr)
            code = self.answer(call)
            if os.getpid() != pid:  # the cell forked, and this is the child
                os._exit(code)
            self.agent.send(bytes([code]))


Notebook().serve()
