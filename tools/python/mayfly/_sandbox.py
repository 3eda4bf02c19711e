"""Lasting sandboxes and their processes."""

from __future__ import annotations

import builtins
import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager

from mayfly._handle import (Callback, Handle, ProcessHandle, StrPath, file_options, find_handle,
                            find_handles)
from mayfly._result import Port, Result
from mayfly._transport import Cancel, Json
from mayfly._values import Change, FileInfo, Output

User = str | int | None


class Process:
    """A process in the background of a sandbox. It outlives this object and this program."""

    def __init__(self, handle: ProcessHandle) -> None:
        self._handle = handle
        self.pid = handle.pid

    def info(self) -> Json:
        """Its "command", "state", "exit_code" and more, as `mayfly logs --json` prints them."""
        return self._handle.info(Cancel())

    def output(self) -> Output:
        """What it has written so far, as far as that is kept."""
        return self._handle.output(Cancel())

    def follow(self) -> Generator[Output, None, None]:
        """Yields what is kept, and then each new piece until the process ends."""
        return self._handle.follow(Cancel())

    def write(self, data: str | bytes) -> None:
        self._handle.send(data, False, Cancel())

    def close_stdin(self) -> None:
        self._handle.send(b"", True, Cancel())

    def resize(self, rows: int, columns: int) -> None:
        self._handle.resize(rows, columns, Cancel())

    def kill(self, signal: int | str = "KILL") -> None:
        self._handle.kill(signal, Cancel())

    def wait(self, timeout: float | None = None) -> Result:
        """Raises `TimeoutError` if it still runs after `timeout` seconds, and leaves it running."""
        return self._handle.wait(timeout, Cancel())


class Sandbox:
    """A sandbox that lasts until it is closed. The keywords are the options of `mayfly create`.

    A relative path is under /job. With `user`, that user's permissions apply to a file.
    """

    def __init__(self, **settings: object) -> None:
        self._handle = Handle.create(settings, Cancel())

    @classmethod
    def _of(cls, handle: Handle) -> Sandbox:
        sandbox = cls.__new__(cls)
        sandbox._handle = handle
        return sandbox

    @classmethod
    def list(cls, labels: Mapping[str, str] | None = None,
             **place: object) -> builtins.list[Sandbox]:
        """Those that have all the labels, oldest first. `place` is `url`, `token` and `tenant`."""
        return [cls._of(each) for each in find_handles(labels, place, Cancel())]

    @classmethod
    def connect(cls, id: str, **place: object) -> Sandbox:
        """Finds one that exists. Closing it ends it, as for any other."""
        return cls._of(*find_handle(id, place, Cancel()))

    @property
    def id(self) -> str:
        return self._handle.id

    @property
    def labels(self) -> dict[str, str]:
        return self._handle.labels

    def info(self) -> Json:
        """Its "state", "expires" and more, as `mayfly ps --json` prints them."""
        return self._handle.box.describe(Cancel())

    def exec(self, code: str | None = None, *, keep: bool = False, on_stdout: Callback = None,
             on_stderr: Callback = None, **job: object) -> Result:
        """Like `run`. With `keep`, the code runs in an interpreter that keeps its variables.

        The callbacks get each piece of text as it comes.
        """
        return self._handle.exec(code, {"keep": keep or None, **job}, on_stdout, on_stderr,
                                 Cancel())

    def start(self, code: str | None = None, **job: object) -> Process:
        """Returns once the job has started. Its stdin stays open, unless `stdin` is given."""
        return Process(self._handle.start(code, job, Cancel()))

    def processes(self) -> builtins.list[Process]:
        """Those that were started in the background, running or ended, oldest first."""
        return [Process(each) for each in self._handle.processes(Cancel())]

    def process(self, pid: int) -> Process:
        return Process(self._handle.process(pid, Cancel()))

    def write(self, path: StrPath, content: str | bytes, *, mode: int | None = None,
              user: User = None) -> None:
        """Makes a file or writes over one.

        Without `mode`, a file that is there keeps its own. A new one gets 0o644, or 0o755 if it is
        a script or an ELF program.
        """
        self._handle.write(path, content, file_options(user, mode), Cancel())

    def read(self, path: StrPath, *, user: User = None) -> bytes:
        return self._handle.read(path, file_options(user), Cancel())

    def upload(self, source: StrPath, path: StrPath, *, user: User = None) -> None:
        """Makes `path` a copy of this machine's file, or gives it all that a folder holds."""
        self._handle.upload(source, path, file_options(user), Cancel())

    def download(self, path: StrPath, destination: StrPath, *, user: User = None) -> None:
        """The reverse of `upload`. Links within a folder are left out."""
        self._handle.download(path, destination, file_options(user), Cancel())

    def ls(self, path: StrPath = ".", *, depth: int = 1,
           user: User = None) -> builtins.list[FileInfo]:
        return self._handle.act("list", path, file_options(user, depth=depth), Cancel())

    def stat(self, path: StrPath, *, user: User = None) -> FileInfo:
        return self._handle.act("stat", path, file_options(user), Cancel())[0]

    def mkdir(self, path: StrPath, *, mode: int | None = None, exist_ok: bool = False,
              user: User = None) -> None:
        """Makes the folders above it too."""
        self._handle.mkdir(path, exist_ok, file_options(user, mode), Cancel())

    def move(self, path: StrPath, to: StrPath, *, user: User = None) -> None:
        self._handle.act("move", path, file_options(user, to=os.fspath(to)), Cancel())

    def remove(self, path: StrPath, *, user: User = None) -> None:
        """Removes a file, or a folder with all that it holds."""
        self._handle.act("remove", path, file_options(user), Cancel())

    @contextmanager
    def watch(self, path: StrPath = ".", *, depth: int = 1,
              user: User = None) -> Iterator[Iterator[Change]]:
        """Gives every change in the folder from the start of the `with` block."""
        options = file_options(user, depth=depth)
        with closing(self._handle.watch(path, options, Cancel())) as changes:
            next(changes)
            yield changes

    def contexts(self) -> builtins.list[str]:
        """The names of its kept interpreters. `exec(context=NAME)` makes one."""
        return self._handle.contexts(Cancel())

    def restart_context(self, name: str = "default") -> None:
        self._handle.box.end_context(name, False, Cancel())

    def remove_context(self, name: str) -> None:
        self._handle.box.end_context(name, True, Cancel())

    def pause(self) -> None:
        """Moves it from memory to disk. Its next use resumes it."""
        self._handle.box.pause(Cancel())

    def resume(self, *, cold: bool = False) -> None:
        self._handle.box.resume(cold, Cancel())

    def extend(self, time: float | str) -> None:
        """Moves its end to so long from now: seconds, or a time such as "2h"."""
        self._handle.extend(time, Cancel())

    def snapshot(self, name: str) -> None:
        """Saves the sandbox, which runs on. `from_=name` starts a job or a sandbox from it."""
        self._handle.box.snapshot(name, Cancel())

    def port(self, port: int) -> Port:
        """Opens a port of the sandbox, and says where it is reached."""
        return self._handle.box.port(port, Cancel())

    def fork(self) -> Sandbox:
        """Returns a copy, running processes included. It must be closed too."""
        return self._of(self._handle.fork(Cancel()))

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
