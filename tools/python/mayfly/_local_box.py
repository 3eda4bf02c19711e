"""A lasting sandbox of this machine, through the `mayfly` command."""

import json
import os
import selectors
import tempfile
from base64 import b64encode
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL

from mayfly._command import Command, as_stdin, output_of, parse_result, start
from mayfly._job import encode
from mayfly._result import Error, Port
from mayfly._transport import Cancel, Events, Json, Listener

FS_COMMANDS = {"list": "ls", "stat": "stat", "mkdir": "mkdir", "move": "mv", "remove": "rm"}
PIECE_BYTES = 1 << 16


def _flags(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items() if name != "to"]


def _relay(command: Command, listener: Listener) -> dict[str, bytearray]:
    """Returns all that came on each stream."""
    assert command.process.stderr
    seen = {"stdout": bytearray(), "stderr": bytearray()}
    with selectors.DefaultSelector() as selector:
        selector.register(command.stdout, selectors.EVENT_READ, "stdout")
        selector.register(command.process.stderr, selectors.EVENT_READ, "stderr")
        while selector.get_map():
            for key, _ in selector.select():
                if piece := os.read(key.fd, PIECE_BYTES):
                    seen[key.data] += piece
                    listener(key.data, piece)
                else:
                    selector.unregister(key.fd)
    return seen


class LocalBox:
    def __init__(self, id: str, tenant: list[str]) -> None:
        self.id = id
        self._tenant = tenant

    def _words(self, verb: str, options: Iterable[str], *operands: object) -> list[str]:
        return [*verb.split(), *self._tenant, *options, "--", self.id, *map(str, operands)]

    def _call(self, verb: str, options: Iterable[str], *operands: object, stdin: int = DEVNULL,
              cancel: Cancel) -> bytes:
        return output_of(self._words(verb, options, *operands), stdin, cancel)

    def _lines(self, words: list[str], cancel: Cancel) -> Generator[Json, None, None]:
        with start(words, DEVNULL, cancel) as command:
            for line in command.stdout:
                if not line.endswith(b"\n") or "error" in (found := json.loads(line)):
                    raise command.failure(line)
                yield found
            if command.process.wait() != 0:
                raise command.failure()

    def _find(self, cancel: Cancel) -> Json | None:
        listing = json.loads(output_of(["ps", "--json", *self._tenant], DEVNULL, cancel))
        return next((each for each in listing if each["id"] == self.id), None)

    def describe(self, cancel: Cancel) -> Json:
        if found := self._find(cancel):
            return found
        raise Error(f"there is no sandbox {self.id!r}")

    def _exec(self, job: Json, cancel: Cancel, *options: str) -> Json:
        arguments = ["exec", self.id, "--json", *self._tenant, *options, "--job=-"]
        with as_stdin(encode(job)) as stdin, start(arguments, stdin, cancel) as command:
            output = command.stdout.read()
            if not output.endswith(b"\n"):
                raise command.failure()
            command.process.wait()
            return parse_result(output)

    def _stream(self, job: Json, listener: Listener, cancel: Cancel) -> Json:
        with tempfile.NamedTemporaryFile(prefix="mayfly-") as file, as_stdin(encode(job)) as stdin:
            arguments = ["exec", self.id, f"--result={file.name}", "-q", *self._tenant, "--job=-"]
            with start(arguments, stdin, cancel, pipe_stderr=True) as command:
                seen = _relay(command, listener)
                command.process.wait()
                if not (text := file.read()).endswith(b"\n"):
                    command.stderr.write(seen["stderr"])
                    raise command.failure()
        result = parse_result(text)
        for name, data in seen.items():
            result[name] = data.decode(errors="replace")
            if result[name].encode() != data:
                result[f"{name}_base64"] = b64encode(data).decode()
        return result

    def exec(self, job: Json, listener: Listener | None, cancel: Cancel) -> Json:
        return self._stream(job, listener, cancel) if listener else self._exec(job, cancel)

    def start(self, job: Json, cancel: Cancel) -> Json:
        return self._exec(job, cancel, "--detach")

    def processes(self, cancel: Cancel) -> list[Json]:
        return list(json.loads(self._call("ps", ["--json"], cancel=cancel)))

    def wait(self, pid: int, seconds: float | None, cancel: Cancel) -> Json:
        limit = [f"--timeout={seconds:f}"] if seconds else []
        words = self._words("logs" if seconds == 0 else "wait", ["--json", *limit], pid)
        with closing(self._lines(words, cancel)) as lines:
            return next(lines)

    def follow(self, pid: int, cancel: Cancel) -> Events:
        with closing(self._lines(self._words("logs", ["--json", "-f"], pid), cancel)) as lines:
            yield from ((line.pop("event"), line) for line in lines)

    def send(self, pid: int, data: bytes, close: bool, cancel: Cancel) -> None:
        with as_stdin(data) as stdin:
            self._call("send", ["--json", *["--close"] * close], pid, stdin=stdin, cancel=cancel)

    def resize(self, pid: int, size: str, cancel: Cancel) -> None:
        self._call("send", ["--json", f"--terminal-size={size}"], pid, cancel=cancel)

    def signal(self, pid: int, signal: str, cancel: Cancel) -> None:
        self._call("kill", ["--json", f"--signal={signal}"], pid, cancel=cancel)

    def write(self, path: str, content: bytes, options: Json, cancel: Cancel) -> None:
        with as_stdin(content) as stdin:
            self._call("fs write", ["--json", *_flags(options)], path, stdin=stdin, cancel=cancel)

    def read(self, path: str, options: Json, cancel: Cancel) -> bytes:
        return self._call("fs cat", ["--json", *_flags(options)], path, cancel=cancel)

    def _copy(self, source: str, destination: str, flags: list[str], cancel: Cancel) -> None:
        output_of(["cp", "--json", "-LT", *self._tenant, *flags, "--", source, destination],
                  DEVNULL, cancel)

    def upload(self, source: Path, path: str, options: Json, cancel: Cancel) -> None:
        flags = [*_flags(options), *["--as-user"] * ("user" in options)]
        self._copy(str(source.absolute()), f"{self.id}:{path}", flags, cancel)

    def download(self, path: str, destination: Path, options: Json, cancel: Cancel) -> None:
        flags = [*_flags(options), *["--as-user"] * ("user" in options)]
        self._copy(f"{self.id}:{path}", str(destination.absolute()), flags, cancel)

    def act(self, action: str, path: str, options: Json, cancel: Cancel) -> list[Json]:
        paths = [path, options["to"]] if "to" in options else [path]
        output = self._call(f"fs {FS_COMMANDS[action]}", ["--json", *_flags(options)], *paths,
                            cancel=cancel)
        found = json.loads(output or b"[]")
        return found if isinstance(found, list) else [found]

    def watch(self, path: str, options: Json, cancel: Cancel) -> Events:
        words = self._words("fs watch", ["--json", *_flags(options)], path)
        with closing(self._lines(words, cancel)) as lines:
            yield "start", next(lines)
            yield from (("change", line) for line in lines)

    def contexts(self, cancel: Cancel) -> list[Json]:
        return list(json.loads(self._call("contexts", ["--json"], cancel=cancel)))

    def end_context(self, name: str, remove: bool, cancel: Cancel) -> None:
        self._call("contexts", ["--json"], "rm" if remove else "restart", name, cancel=cancel)

    def pause(self, cancel: Cancel) -> None:
        self._call("pause", [], cancel=cancel)

    def resume(self, cold: bool, cancel: Cancel) -> None:
        self._call("resume", ["--cold"] * cold, cancel=cancel)

    def extend(self, time: str, cancel: Cancel) -> None:
        self._call("extend", [], time, cancel=cancel)

    def snapshot(self, name: str, cancel: Cancel) -> None:
        self._call("snapshot", [], name, cancel=cancel)

    def port(self, port: int, cancel: Cancel) -> Port:
        return Port.at(self._call("port", [], port, cancel=cancel).decode().strip(), {})

    def fork(self, cancel: Cancel) -> str:
        return self._call("fork", [], cancel=cancel).decode().strip()

    def remove(self) -> None:
        try:
            self._call("rm", [], cancel=Cancel())
        except Error:
            if self._find(Cancel()):
                raise
