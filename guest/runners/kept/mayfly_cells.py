"""Runs cells with the standard library alone, as Python's own asyncio prompt would."""
from __future__ import annotations

import ast
import builtins
import contextlib
import io
import linecache
import sys
import tokenize

from mayfly_displays import Figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from types import CodeType
    from typing import Any, Coroutine, Iterable

ALLOW_AWAIT = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
CO_COROUTINE = 0x80
NEED_A_LOOP = {"create_task", "ensure_future", "get_running_loop"}
RUN_A_LOOP = {"run", "run_until_complete", "run_forever"}


def needs_loop(names: Iterable[str]) -> bool:
    """For a cell that does not await, by the names that it uses outside its functions."""
    used = set(names)
    return bool(used & NEED_A_LOOP) and not used & RUN_A_LOOP


class EventLoop:
    """One loop for all cells that await. It stops during others, so asyncio.run works there."""

    def __init__(self) -> None:
        self.loop: AbstractEventLoop | None = None

    @staticmethod
    def find_loop() -> AbstractEventLoop:
        """An earlier cell may have put tasks on the thread's loop already."""
        import asyncio
        import warnings
        with contextlib.suppress(RuntimeError), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            if not asyncio.get_event_loop().is_closed():
                return asyncio.get_event_loop()
        return asyncio.new_event_loop()

    def __call__(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        import asyncio
        if not self.loop or self.loop.is_closed():
            self.loop = self.find_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def run_until_readable(self, fd: int) -> None:
        """Lets the tasks that cells have left go on between calls."""
        if not self.loop or self.loop.is_closed() or self.loop.is_running():
            return
        self.loop.add_reader(fd, self.loop.stop)
        with contextlib.suppress(BaseException):
            self.loop.run_forever()
        self.loop.remove_reader(fd)


def ends_in_semicolon(source: str) -> bool:
    if ";" not in source:
        return False
    words = [token.string for token in tokenize.generate_tokens(io.StringIO(source).readline)
             if token.type != tokenize.COMMENT and token.string.strip()]
    return words[-1] == ";"


class PlainCells:
    def __init__(self, variables: dict[str, Any], figures: Figures, loop: EventLoop) -> None:
        self.variables = variables
        self.figures = figures
        self.loop = loop

    async def await_all(self, parts: list[CodeType]) -> object:
        for code in parts:
            value = eval(code, self.variables)
            if code.co_flags & CO_COROUTINE:
                value = await value
        return value

    def evaluate(self, parts: list[CodeType]) -> object:
        """The value of the last. If any awaits, all run on the loop, since they may start tasks."""
        if (any(code.co_flags & CO_COROUTINE for code in parts)
                or needs_loop(name for code in parts for name in code.co_names)):
            import asyncio
            self.variables.setdefault("asyncio", asyncio)
            return self.loop(self.await_all(parts))
        for code in parts:
            value = eval(code, self.variables)
        return value

    def show(self, value: object) -> None:
        is_usual = sys.displayhook is sys.__displayhook__
        if not is_usual:
            sys.displayhook(value)
        if value is None:
            return
        text = repr(value)
        if is_usual:
            setattr(builtins, "_", value)
        bundle: dict[str, object] = {"text/plain": text, **self.figures.picture_of(value)}
        self.figures.displays.show(bundle, is_value=True, echo=is_usual)

    def run(self, source: str, label: str, as_script: bool) -> None:
        linecache.cache[label] = (
            len(source), None, [line + "\n" for line in source.split("\n")], label)
        flags = 0 if as_script else ALLOW_AWAIT
        tree = compile(source, label, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        last = None
        if (tree.body and isinstance(tree.body[-1], ast.Expr) and not as_script
                and not ends_in_semicolon(source)):
            last = compile(ast.Expression(tree.body.pop().value), label, "eval", flags,
                           dont_inherit=True)
        body = compile(tree, label, "exec", flags, dont_inherit=True)
        value = self.evaluate([body, last] if last else [body])
        if last:
            self.show(value)
