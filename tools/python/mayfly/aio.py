"""The calls of `mayfly`, for asyncio. A cancelled call has ended its job by the time it raises."""

from __future__ import annotations

import builtins
import os
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import partial

from mayfly._calls import run_job, run_jobs
from mayfly._handle import (Callback, Handle, ProcessHandle, StrPath, file_options, find_handle,
                            find_handles)
from mayfly._result import Error, Port, Result
from mayfly._sandbox import User
from mayfly._threads import Source, call, in_thread, iterate, on_loop
from mayfly._transport import Json
from mayfly._values import Change, FileInfo, Output

__all__ = ["Process", "Sandbox", "run", "run_many"]


async def run(code: str | None = None, **job: object) -> Result:
    """See `mayfly.run`."""
    return await call(partial(run_job, code, job))


async def run_many(jobs: Iterable[Mapping[str, object]] | AsyncIterable[Mapping[str, object]], *,
                   parallel: int | None = None, **defaults: object) -> AsyncGenerator[Result, None]:
    """See `mayfly.run_many`."""
    source = Source(jobs) if isinstance(jobs, AsyncIterable) else jobs
    stop_reading = source.close if isinstance(source, Source) else lambda: None
    stream = iterate(partial(run_jobs, source, parallel, defaults), stop_reading)
    async with aclosing(stream) as results:
        async for result in results:
            yield result


class Process:
    """See `mayfly.Process`."""

    def __init__(self, handle: ProcessHandle) -> None:
        self._handle = handle
        self.pid = handle.pid

    async def info(self) -> Json:
        return await call(self._handle.info)

    async def output(self) -> Output:
        return await call(self._handle.output)

    def follow(self) -> AsyncGenerator[Output, None]:
        return iterate(self._handle.follow)

    async def write(self, data: str | bytes) -> None:
        await call(partial(self._handle.send, data, False))

    async def close_stdin(self) -> None:
        await call(partial(self._handle.send, b"", True))

    async def resize(self, rows: int, columns: int) -> None:
        await call(partial(self._handle.resize, rows, columns))

    async def kill(self, signal: int | str = "KILL") -> None:
        await call(partial(self._handle.kill, signal))

    async def wait(self, timeout: float | None = None) -> Result:
        return await call(partial(self._handle.wait, timeout))


class Sandbox:
    """See `mayfly.Sandbox`. A new one starts on entering `async with`."""

    def __init__(self, **settings: object) -> None:
        self._settings = settings
        self._started: Handle | None = None

    @classmethod
    def _of(cls, handle: Handle) -> Sandbox:
        sandbox = cls()
        sandbox._started = handle
        return sandbox

    @classmethod
    async def list(cls, labels: Mapping[str, str] | None = None,
                   **place: object) -> builtins.list[Sandbox]:
        return [cls._of(each) for each in await call(partial(find_handles, labels, place))]

    @classmethod
    async def connect(cls, id: str, **place: object) -> Sandbox:
        return cls._of(*await call(partial(find_handle, id, place)))

    @property
    def _handle(self) -> Handle:
        if not self._started:
            raise Error("the sandbox has not started: enter it with `async with`")
        return self._started

    @property
    def id(self) -> str:
        return self._handle.id

    @property
    def labels(self) -> dict[str, str]:
        return self._handle.labels

    async def info(self) -> Json:
        return await call(self._handle.box.describe)

    async def exec(self, code: str | None = None, *, keep: bool = False, on_stdout: Callback = None,
                   on_stderr: Callback = None, **job: object) -> Result:
        """The callbacks run on the event loop, and may be coroutine functions."""
        return await call(partial(self._handle.exec, code, {"keep": keep or None, **job},
                                  on_loop(on_stdout), on_loop(on_stderr)))

    async def start(self, code: str | None = None, **job: object) -> Process:
        return Process(await call(partial(self._handle.start, code, job)))

    async def processes(self) -> builtins.list[Process]:
        return [Process(each) for each in await call(self._handle.processes)]

    async def process(self, pid: int) -> Process:
        return Process(await call(partial(self._handle.process, pid)))

    async def write(self, path: StrPath, content: str | bytes, *, mode: int | None = None,
                    user: User = None) -> None:
        await call(partial(self._handle.write, path, content, file_options(user, mode)))

    async def read(self, path: StrPath, *, user: User = None) -> bytes:
        return await call(partial(self._handle.read, path, file_options(user)))

    async def upload(self, source: StrPath, path: StrPath, *, user: User = None) -> None:
        await call(partial(self._handle.upload, source, path, file_options(user)))

    async def download(self, path: StrPath, destination: StrPath, *, user: User = None) -> None:
        await call(partial(self._handle.download, path, destination, file_options(user)))

    async def _act(self, action: str, path: StrPath, options: Json) -> builtins.list[FileInfo]:
        return await call(partial(self._handle.act, action, path, options))

    async def ls(self, path: StrPath = ".", *, depth: int = 1,
                 user: User = None) -> builtins.list[FileInfo]:
        return await self._act("list", path, file_options(user, depth=depth))

    async def stat(self, path: StrPath, *, user: User = None) -> FileInfo:
        return (await self._act("stat", path, file_options(user)))[0]

    async def mkdir(self, path: StrPath, *, mode: int | None = None, exist_ok: bool = False,
                    user: User = None) -> None:
        await call(partial(self._handle.mkdir, path, exist_ok, file_options(user, mode)))

    async def move(self, path: StrPath, to: StrPath, *, user: User = None) -> None:
        await self._act("move", path, file_options(user, to=os.fspath(to)))

    async def remove(self, path: StrPath, *, user: User = None) -> None:
        await self._act("remove", path, file_options(user))

    @asynccontextmanager
    async def watch(self, path: StrPath = ".", *, depth: int = 1,
                    user: User = None) -> AsyncIterator[AsyncIterator[Change]]:
        stream = iterate(partial(self._handle.watch, path, file_options(user, depth=depth)))
        async with aclosing(stream) as changes:
            await anext(changes)
            yield changes

    async def contexts(self) -> builtins.list[str]:
        return await call(self._handle.contexts)

    async def restart_context(self, name: str = "default") -> None:
        await call(partial(self._handle.box.end_context, name, False))

    async def remove_context(self, name: str) -> None:
        await call(partial(self._handle.box.end_context, name, True))

    async def pause(self) -> None:
        await call(self._handle.box.pause)

    async def resume(self, *, cold: bool = False) -> None:
        await call(partial(self._handle.box.resume, cold))

    async def extend(self, time: float | str) -> None:
        await call(partial(self._handle.extend, time))

    async def snapshot(self, name: str) -> None:
        await call(partial(self._handle.box.snapshot, name))

    async def port(self, port: int) -> Port:
        return await call(partial(self._handle.box.port, port))

    async def fork(self) -> Sandbox:
        """The copy has already started."""
        return self._of(await call(self._handle.fork))

    async def close(self) -> None:
        if self._started:
            await in_thread(self._started.close)

    async def __aenter__(self) -> Sandbox:
        self._started = self._started or await call(partial(Handle.create, self._settings))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
