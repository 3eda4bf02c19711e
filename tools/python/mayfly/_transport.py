"""The seam between the calls and whatever carries them out.

A transport speaks the JSON of docs/jobs.md, and knows nothing of asyncio. Its methods block, are
safe from several threads, and fail with `Error`. Each ends its work before it lets any exception
through, KeyboardInterrupt included. Once its `Cancel` fires, it does so soon, and what it then
returns or raises means nothing, except that a sandbox whose id is returned exists.
"""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from mayfly._result import Port

Json = dict[str, Any]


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

    def exec(self, sandbox: str, job: Json, cancel: Cancel) -> Json:
        """Returns the job's result. The job may have the key "keep"."""

    def write(self, sandbox: str, path: str, content: bytes, mode: int | None,
              cancel: Cancel) -> None:
        ...

    def read(self, sandbox: str, path: str, cancel: Cancel) -> bytes:
        ...

    def snapshot(self, sandbox: str, name: str, cancel: Cancel) -> None:
        ...

    def port(self, sandbox: str, port: int, cancel: Cancel) -> Port:
        ...

    def fork(self, sandbox: str, cancel: Cancel) -> str:
        """Returns the copy's id."""

    def remove(self, sandbox: str) -> None:
        """Succeeds if the sandbox is already gone."""
