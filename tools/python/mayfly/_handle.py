"""What the calls on a lasting sandbox do. `mayfly.aio` runs these in threads."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from pathlib import Path

from mayfly._calls import Options, choose_transport, unless_error
from mayfly._job import make_job
from mayfly._result import Error, Result, system_error
from mayfly._transport import Box, Cancel, Json, Transport, bytes_of
from mayfly._values import Change, FileInfo, Output

StrPath = str | os.PathLike[str]
Callback = Callable[[str], object] | None


class _Decoder:
    """A character may be split between two pieces of a stream."""

    def __init__(self) -> None:
        make = codecs.getincrementaldecoder("utf-8")
        self._decoders = {"stdout": make("replace"), "stderr": make("replace")}

    def __call__(self, stream: str, data: bytes, final: bool = False) -> str:
        return self._decoders[stream].decode(data, final)


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _guest_path(path: StrPath) -> str:
    """Refuses what the transports would each refuse in their own way."""
    text = os.fspath(path)
    if not text or "\0" in text:
        raise system_error(f"{text!r} is not a path", "EINVAL" if text else "ENOENT")
    return text


def file_options(user: str | int | None, mode: int | None = None, **more: object) -> Json:
    options: Json = {"user": user, "mode": None if mode is None else f"{mode:o}", **more}
    return {name: value for name, value in options.items() if value is not None}


def _transport_for(options: Options) -> tuple[Transport, Json]:
    transport, rest = choose_transport(options, options.get("tenant"))
    rest.pop("tenant", None)
    return transport, rest


def _only_transport(options: Options) -> Transport:
    transport, rest = _transport_for(options)
    if rest:
        raise TypeError(f"unexpected keyword {next(iter(rest))!r}: give url, token or tenant")
    return transport


class Handle:
    def __init__(self, transport: Transport, id: str, labels: Mapping[str, str]) -> None:
        self._transport = transport
        self._box = transport.box(id)
        self._closed = False
        self.id = id
        self.labels = dict(labels)

    @classmethod
    def create(cls, options: Options, cancel: Cancel) -> Handle:
        transport, settings = _transport_for(options)
        id = transport.create(make_job(settings), cancel)
        return cls(transport, id, settings.get("labels") or {})

    @property
    def box(self) -> Box:
        if self._closed:
            raise Error(f"the sandbox {self.id} has been closed")
        return self._box

    def exec(self, code: str | None, options: Options, on_stdout: Callback, on_stderr: Callback,
             cancel: Cancel) -> Result:
        job = make_job({"code": code, **options})
        if not (on_stdout or on_stderr):
            return unless_error(self.box.exec(job, None, cancel))
        callbacks, decode = {"stdout": on_stdout, "stderr": on_stderr}, _Decoder()

        def listen(stream: str, data: bytes, final: bool = False) -> None:
            if (callback := callbacks[stream]) and (text := decode(stream, data, final)):
                callback(text)

        result = self.box.exec(job, listen, cancel)
        for stream in callbacks:
            listen(stream, b"", final=True)
        return unless_error(result)

    def start(self, code: str | None, options: Options, cancel: Cancel) -> ProcessHandle:
        job = make_job({"code": code, "open_stdin": options.get("stdin") is None, **options})
        result = Result.from_json(self.box.start(job, cancel))
        if result.pid is None:
            raise Error(result.message or result.stderr or result.verdict, result)
        return ProcessHandle(self, result.pid)

    def processes(self, cancel: Cancel) -> list[ProcessHandle]:
        return [ProcessHandle(self, each["pid"]) for each in self.box.processes(cancel)]

    def process(self, pid: int, cancel: Cancel) -> ProcessHandle:
        found = ProcessHandle(self, int(pid))
        found.info(cancel)
        return found

    def write(self, path: StrPath, content: str | bytes, options: Json, cancel: Cancel) -> None:
        if os.path.basename(path) in ("", ".", ".."):
            raise system_error(f"{path!r} is not the path of a file", "EISDIR")
        self.box.write(_guest_path(path), _as_bytes(content), options, cancel)

    def read(self, path: StrPath, options: Json, cancel: Cancel) -> bytes:
        return self.box.read(_guest_path(path), options, cancel)

    def upload(self, source: StrPath, path: StrPath, options: Json, cancel: Cancel) -> None:
        if not os.path.exists(source):
            raise system_error(f"there is no {os.fspath(source)!r} to upload", "ENOENT")
        self.box.upload(Path(source), _guest_path(path), options, cancel)

    def download(self, path: StrPath, destination: StrPath, options: Json, cancel: Cancel) -> None:
        Path(destination).parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(destination) and self.act("stat", path, options, cancel)[0].type == "file":
            raise system_error(f"{os.fspath(destination)!r} is a folder: name a file", "EISDIR")
        self.box.download(_guest_path(path), Path(destination), options, cancel)

    def act(self, action: str, path: StrPath, options: Json, cancel: Cancel) -> list[FileInfo]:
        found = self.box.act(action, _guest_path(path), options, cancel)
        return list(map(FileInfo.from_json, found))

    def mkdir(self, path: StrPath, exist_ok: bool, options: Json, cancel: Cancel) -> None:
        try:
            self.act("mkdir", path, options, cancel)
        except FileExistsError:
            options = {name: value for name, value in options.items() if name != "mode"}
            if not (exist_ok and self.act("stat", path, options, cancel)[0].is_dir):
                raise

    def watch(self, path: StrPath, options: Json, cancel: Cancel) -> Generator[Change, None, None]:
        """The first item only says that the watch has begun."""
        with closing(self.box.watch(_guest_path(path), options, cancel)) as events:
            for name, event in events:
                yield Change(event.get("change", name), event.get("path", ""))

    def contexts(self, cancel: Cancel) -> list[str]:
        return [each["name"] for each in self.box.contexts(cancel)]

    def extend(self, time: float | str, cancel: Cancel) -> None:
        self.box.extend(time if isinstance(time, str) else f"{time:f}", cancel)

    def fork(self, cancel: Cancel) -> Handle:
        return Handle(self._transport, self.box.fork(cancel), self.labels)

    def close(self) -> None:
        if not self._closed:
            self._box.remove()
            self._closed = True


def find_handles(labels: Mapping[str, str] | None, options: Options,
                 cancel: Cancel) -> list[Handle]:
    transport = _only_transport(options)
    return [Handle(transport, each["id"], each["labels"])
            for each in transport.sandboxes(labels or {}, cancel)]


def find_handle(id: str, options: Options, cancel: Cancel) -> list[Handle]:
    """In a list, so that a cancelled call does not take it for a new sandbox and remove it."""
    transport = _only_transport(options)
    return [Handle(transport, id, transport.box(id).describe(cancel)["labels"])]


class ProcessHandle:
    def __init__(self, sandbox: Handle, pid: int) -> None:
        self._sandbox = sandbox
        self.pid = pid

    def info(self, cancel: Cancel) -> Json:
        return self._sandbox.box.wait(self.pid, 0, cancel)

    def output(self, cancel: Cancel) -> Output:
        found = self.info(cancel)
        return Output.of(found["stdout"], found["stderr"], found["truncated"])

    def follow(self, cancel: Cancel) -> Generator[Output, None, None]:
        decode = _Decoder()
        with closing(self._sandbox.box.follow(self.pid, cancel)) as events:
            for name, event in events:
                if name == "end":
                    return
                text = decode(name, bytes_of(event))
                if text or "skipped" in event:
                    yield Output.of(text * (name == "stdout"), text * (name == "stderr"),
                                    "skipped" in event)

    def send(self, data: str | bytes, close: bool, cancel: Cancel) -> None:
        self._sandbox.box.send(self.pid, _as_bytes(data), close, cancel)

    def resize(self, rows: int, columns: int, cancel: Cancel) -> None:
        self._sandbox.box.resize(self.pid, f"{rows}x{columns}", cancel)

    def kill(self, signal: int | str, cancel: Cancel) -> None:
        self._sandbox.box.signal(self.pid, signal if isinstance(signal, str) else f"{signal:d}",
                                 cancel)

    def wait(self, timeout: float | None, cancel: Cancel) -> Result:
        found = self._sandbox.box.wait(self.pid, timeout and max(timeout, 0.001), cancel)
        if found["state"] != "ended":
            raise system_error(f"process {self.pid} is still running", "ETIMEDOUT")
        return Result.from_json(found)
