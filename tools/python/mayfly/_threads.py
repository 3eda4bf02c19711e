"""Runs the blocking calls for asyncio, each on a thread of its own."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from mayfly._calls import Options
from mayfly._handle import Callback, Handle
from mayfly._transport import Cancel

T = TypeVar("T")


async def in_thread(work: Callable[[], T], stop: Callable[[], None] = lambda: None) -> T:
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
            await in_thread(unwanted.close)
        raise
    return future.result()


async def call(work: Callable[[Cancel], T]) -> T:
    cancel = Cancel()
    return await in_thread(partial(work, cancel), cancel.fire)


async def iterate(make: Callable[[Cancel], Generator[T, None, None]],
                  before_closing: Callable[[], None] = lambda: None) -> AsyncGenerator[T, None]:
    cancel = Cancel()
    items = make(cancel)
    try:
        while (item := await in_thread(lambda: next(items, None), cancel.fire)) is not None:
            yield item
    finally:
        before_closing()
        await in_thread(items.close)


def on_loop(callback: Callback) -> Callback:
    """Lets another thread call a function of this loop's, which may be a coroutine function."""
    if not callback:
        return None
    loop = asyncio.get_running_loop()

    async def deliver(text: str) -> None:
        assert callback
        if inspect.isawaitable(outcome := callback(text)):
            await outcome

    return lambda text: asyncio.run_coroutine_threadsafe(deliver(text), loop).result()


class Source(Iterator[Options]):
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
