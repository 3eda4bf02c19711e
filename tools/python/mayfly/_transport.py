"""The seam between the calls and whatever carries them out.

A transport speaks the JSON of docs/jobs.md, and knows nothing of asyncio. Its methods block, are
safe from several threads, and fail with `Error`. Each ends its work before it lets any exception
through, KeyboardInterrupt included. Once its `Cancel` fires, it does so soon, and what it then
returns or raises means nothing, except that a sandbox whose id is returned exists.
"""

import threading
from base64 import b64decode
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from mayfly._result import Port

Json = dict[str, Any]
Events = Generator[tuple[str, Json], None, None]  # each with its name
Listener = Callable[[str, bytes], None]  # which gets "stdout" or "stderr", and what came there


def bytes_of(event: Json) -> bytes:
    """The output in an event of a stream."""
    return b64decode(event["base64"]) if "base64" in event else str(event.get("text", "")).encode()


class Cancel:
    """Lets one thread stop a call that blocks another."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fired = False
        self._actions: list[Callable[[], object]] = []

    def fire(self) -> None:
        with self._lock:
            self._fired = True
            for action in self._actions:
                action()

    @contextmanager
    def calling(self, action: Callable[[], object]) -> Iterator[None]:
        """Within the block, firing calls `action`, which must not block. So does having fired."""
        with self._lock:
            self._actions.append(action)
            if self._fired:
                action()
        try:
            yield
        finally:
            with self._lock:
                self._actions.remove(action)


class Transport(Protocol):
    def run(self, job: Json, cancel: Cancel) -> Json:
        """Returns the job's result."""

    def run_many(self, jobs: Iterator[Json], defaults: Json, parallel: int | None,
                 cancel: Cancel) -> Generator[Json, None, None]:
        """Yields a result for each job, as they end. The jobs already have `defaults` in them,
        but none may go below their "isolation" or beyond their "allow".

        `jobs` may block, is read only a bounded way ahead, and may be read from another thread.
        What it raises is raised here, after the results of the jobs before it.
        """

    def create(self, settings: Json, cancel: Cancel) -> str:
        """Starts a lasting sandbox, and returns its id."""

    def sandboxes(self, labels: Mapping[str, str], cancel: Cancel) -> list[Json]:
        """Those that have all the labels."""

    def box(self, id: str) -> "Box":
        """It does not check that there is one."""


class Box(Protocol):
    """One lasting sandbox. What its guest refuses is raised as a `system_error`.

    The `options` for files are "user", "mode" in octal, "depth" and "to".
    """

    id: str

    def describe(self, cancel: Cancel) -> Json:
        ...

    def exec(self, job: Json, listener: Listener | None, cancel: Cancel) -> Json:
        """Returns the job's result. The job may have the key "keep"."""

    def start(self, job: Json, cancel: Cancel) -> Json:
        """The same for a detached job."""

    def processes(self, cancel: Cancel) -> list[Json]:
        ...

    def wait(self, pid: int, seconds: float | None, cancel: Cancel) -> Json:
        """Describes the process with its output, once it has ended or the time has passed."""

    def follow(self, pid: int, cancel: Cancel) -> Events:
        """Yields "stdout" and "stderr", and at last "end"."""

    def send(self, pid: int, data: bytes, close: bool, cancel: Cancel) -> None:
        ...

    def resize(self, pid: int, size: str, cancel: Cancel) -> None:
        ...

    def signal(self, pid: int, signal: str, cancel: Cancel) -> None:
        ...

    def write(self, path: str, content: bytes, options: Json, cancel: Cancel) -> None:
        ...

    def read(self, path: str, options: Json, cancel: Cancel) -> bytes:
        ...

    def upload(self, source: Path, path: str, options: Json, cancel: Cancel) -> None:
        ...

    def download(self, path: str, destination: Path, options: Json, cancel: Cancel) -> None:
        ...

    def act(self, action: str, path: str, options: Json, cancel: Cancel) -> list[Json]:
        """Returns what "list", "stat", "mkdir", "move" or "remove" has found or made."""

    def watch(self, path: str, options: Json, cancel: Cancel) -> Events:
        """Yields "start", and then each "change"."""

    def contexts(self, cancel: Cancel) -> list[Json]:
        ...

    def end_context(self, name: str, remove: bool, cancel: Cancel) -> None:
        ...

    def pause(self, cancel: Cancel) -> None:
        ...

    def resume(self, cold: bool, cancel: Cancel) -> None:
        ...

    def extend(self, time: str, cancel: Cancel) -> None:
        ...

    def snapshot(self, name: str, cancel: Cancel) -> None:
        ...

    def port(self, port: int, cancel: Cancel) -> Port:
        ...

    def fork(self, cancel: Cancel) -> str:
        """Returns the copy's id."""

    def remove(self) -> None:
        """Succeeds if the sandbox is already gone."""
