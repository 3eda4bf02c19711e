"""The calls. Those with a `Cancel` are shared with `mayfly.aio`, which runs them in threads."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing

from mayfly._job import make_job
from mayfly._local import Local
from mayfly._remote import Remote
from mayfly._result import Error, Port, Result
from mayfly._transport import Cancel, Json, Transport

Options = Mapping[str, object]


def _connect(options: Options, tenant: object = None) -> tuple[Transport, Json]:
    """The one place that chooses a transport. Also gives the options that are not about that."""
    rest = dict(options)
    url = rest.pop("url", None) or os.environ.get("MAYFLY_URL")
    token = rest.pop("token", None) or os.environ.get("MAYFLY_TOKEN")
    name = None if tenant is None else str(tenant)
    if url:
        return Remote(str(url), str(token) if token else None, name), rest
    return Local(name), rest


def _unless_error(json: Json) -> Result:
    result = Result.from_json(json)
    if result.verdict == "error":
        raise Error(result.message or "Mayfly failed", result)
    return result


def run_job(code: str | None, job: Options, cancel: Cancel) -> Result:
    transport, job = _connect(job)
    return _unless_error(transport.run(make_job({"code": code, **job}), cancel))


def run_jobs(jobs: Iterable[Options], parallel: int | None, defaults: Options,
             cancel: Cancel) -> Generator[Result, None, None]:
    transport, defaults = _connect(defaults)
    made = (make_job(job, defaults) for job in jobs)
    with closing(transport.run_many(made, make_job(defaults), parallel, cancel)) as results:
        yield from map(Result.from_json, results)


class Handle:
    """A lasting sandbox."""

    def __init__(self, transport: Transport, id: str) -> None:
        self._transport = transport
        self._closed = False
        self.id = id

    @classmethod
    def create(cls, options: Options, cancel: Cancel) -> Handle:
        transport, settings = _connect(options, options.get("tenant"))
        settings.pop("tenant", None)
        return cls(transport, transport.create(make_job(settings), cancel))

    @property
    def _open(self) -> Transport:
        if self._closed:
            raise Error(f"the sandbox {self.id} has been closed")
        return self._transport

    def exec(self, code: str | None, keep: bool, options: Options, cancel: Cancel) -> Result:
        job = make_job({"code": code, "keep": keep or None, **options})
        return _unless_error(self._open.exec(self.id, job, cancel))

    def write(self, path: str, content: str | bytes, mode: int | None, cancel: Cancel) -> None:
        data = content.encode() if isinstance(content, str) else content
        self._open.write(self.id, path, data, mode, cancel)

    def read(self, path: str, cancel: Cancel) -> bytes:
        return self._open.read(self.id, path, cancel)

    def snapshot(self, name: str, cancel: Cancel) -> None:
        self._open.snapshot(self.id, name, cancel)

    def port(self, port: int, cancel: Cancel) -> Port:
        return self._open.port(self.id, port, cancel)

    def fork(self, cancel: Cancel) -> Handle:
        return Handle(self._transport, self._open.fork(self.id, cancel))

    def close(self) -> None:
        if not self._closed:
            self._transport.remove(self.id)
            self._closed = True


def run(code: str | None = None, **job: object) -> Result:
    """Runs one job in a fresh sandbox. The keywords are the keys of a JSON job.

    `code` is Python unless `lang` says otherwise. Every verdict is returned but `error`, which is
    Mayfly's own failure and raises `Error`.
    """
    return run_job(code, job, Cancel())


def run_many(jobs: Iterable[Mapping[str, object]], *, parallel: int | None = None,
             **defaults: object) -> Generator[Result, None, None]:
    """Yields one result for each job, `error` included, in the order in which they end.

    A job with no `id` gets its position, from "1". `jobs` is read from another thread, a bounded
    way ahead. Closing the generator ends the jobs that are running.
    """
    return run_jobs(jobs, parallel, defaults, Cancel())


class Sandbox:
    """A sandbox that lasts until it is closed. The keywords are the options of `mayfly create`."""

    def __init__(self, **settings: object) -> None:
        self._handle = Handle.create(settings, Cancel())

    @property
    def id(self) -> str:
        return self._handle.id

    def exec(self, code: str | None = None, *, keep: bool = False, **job: object) -> Result:
        """Like `run`. With `keep`, the code runs in an interpreter that keeps its variables."""
        return self._handle.exec(code, keep, job, Cancel())

    def write(self, path: str, content: str | bytes, *, mode: int | None = None) -> None:
        """Makes a file or writes over one. A relative path is under /job.

        Without `mode`, a file that is there keeps its own. A new one gets 0o644, or 0o755 if it is
        a script or an ELF program.
        """
        self._handle.write(path, content, mode, Cancel())

    def read(self, path: str) -> bytes:
        return self._handle.read(path, Cancel())

    def snapshot(self, name: str) -> None:
        """Saves the sandbox, which runs on. `from_=name` starts a job or a sandbox from it."""
        self._handle.snapshot(name, Cancel())

    def port(self, port: int) -> Port:
        """Opens a port of the sandbox, and says where it is reached."""
        return self._handle.port(port, Cancel())

    def fork(self) -> Sandbox:
        """Returns a copy, running processes included. It must be closed too."""
        copy = Sandbox.__new__(Sandbox)
        copy._handle = self._handle.fork(Cancel())
        return copy

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
