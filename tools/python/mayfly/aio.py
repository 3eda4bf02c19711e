"""The calls of `mayfly`, for asyncio. A cancelled call has ended its job by the time it raises."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from mayfly._calls import Handle, Options, run_job, run_jobs
from mayfly._result import Error, Port, Result
from mayfly._transport import Cancel

__all__ = ["Sandbox", "run", "run_many"]

T = TypeVar("T")


async def _in_thread(work: Callable[[], T], stop: Callable[[], None] = lambda: None) -> T:
    # The loop's own executor has a few threads, which would cap the number of jobs at once.
    executor = ThreadPoolExecutor(1, "mayfly")
    future = asyncio.wrap_future(executor.submit(work))
    executor.shutdown(wait=False)
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        stop()
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        if not future.exception() and isinstance(unwanted := future.result(), Handle):
            await _in_thread(unwanted.close)
        raise
    return future.result()


async def _call(work: Callable[[Cancel], T]) -> T:
    cancel = Cancel()
    return await _in_thread(partial(work, cancel), cancel.fire)


class _Source(Iterator[Options]):
    """Lets another thread read an asynchronous iterable."""

    def __init__(self, jobs: AsyncIterable[Options]) -> None:
        self._jobs = aiter(jobs)
        self._loop = asyncio.get_running_loop()
        self._waiting: asyncio.Task[object] | None = None
        self._closed = False

    async def _take(self) -> Options:
        if self._closed:
            raise StopAsyncIteration
        self._waiting = asyncio.current_task()
        return await anext(self._jobs)

    def __next__(self) -> Options:
        if self._closed:
            raise StopIteration
        try:
            return asyncio.run_coroutine_threadsafe(self._take(), self._loop).result()
        except StopAsyncIteration:
            raise StopIteration from None

    def close(self) -> None:
        self._closed = True
        if self._waiting:
            self._waiting.cancel()


async def run(code: str | None = None, **job: object) -> Result:
    """See `mayfly.run`."""
    return await _call(partial(run_job, code, job))


async def run_many(jobs: Iterable[Mapping[str, object]] | AsyncIterable[Mapping[str, object]], *,
                   parallel: int | None = None, **defaults: object) -> AsyncGenerator[Result, None]:
    """See `mayfly.run_many`."""
    source = _Source(jobs) if isinstance(jobs, AsyncIterable) else jobs
    cancel = Cancel()
    results = run_jobs(source, parallel, defaults, cancel)
    try:
        while result := await _in_thread(lambda: next(results, None), cancel.fire):
            yield result
    finally:
        if isinstance(source, _Source):
            source.close()
        await _in_thread(results.close)


class Sandbox:
    """See `mayfly.Sandbox`. This one starts on entering `async with`."""

    def __init__(self, **settings: object) -> None:
        self._settings = settings
        self._started: Handle | None = None

    @property
    def _handle(self) -> Handle:
        if not self._started:
            raise Error("the sandbox has not started: enter it with `async with`")
        return self._started

    @property
    def id(self) -> str:
        return self._handle.id

    async def exec(self, code: str | None = None, *, keep: bool = False, **job: object) -> Result:
        return await _call(partial(self._handle.exec, code, keep, job))

    async def write(self, path: str, content: str | bytes, *, mode: int | None = None) -> None:
        await _call(partial(self._handle.write, path, content, mode))

    async def read(self, path: str) -> bytes:
        return await _call(partial(self._handle.read, path))

    async def snapshot(self, name: str) -> None:
        await _call(partial(self._handle.snapshot, name))

    async def port(self, port: int) -> Port:
        return await _call(partial(self._handle.port, port))

    async def fork(self) -> Sandbox:
        """The copy has already started."""
        copy = Sandbox()
        copy._started = await _call(self._handle.fork)
        return copy

    async def close(self) -> None:
        if self._started:
            await _in_thread(self._started.close)

    async def __aenter__(self) -> Sandbox:
        self._started = self._started or await _call(partial(Handle.create, self._settings))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
