"""What calls return and raise."""

from __future__ import annotations

import errno
from base64 import b64decode
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple


class CellError(NamedTuple):
    """The exception that ended a cell."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """How a job ended. `json` is the whole result, with any field that is newer than this class."""

    id: str
    verdict: str
    exit_code: int | None
    signal: int | None
    stdout: str
    stderr: str
    message: str | None
    truncated: bool = field(repr=False)
    wall_ms: float = field(repr=False)
    cpu_ms: float = field(repr=False)
    peak_memory_bytes: int = field(repr=False)
    isolation: str | None = field(repr=False)
    start: str | None = field(repr=False)
    meta: Any = field(repr=False)
    compile: Result | None = field(repr=False)
    cases: tuple[Result, ...] = field(repr=False)
    passed: int | None = field(repr=False)
    json: dict[str, Any] = field(repr=False)
    peak_rss_bytes: int | None = field(default=None, repr=False)
    return_value: Any = field(default=None, repr=False)

    @classmethod
    def from_json(cls, json: dict[str, Any]) -> Result:
        """Takes a result as the command prints it, such as a parsed line of a batch's output."""
        return cls(
            id=json.get("id", ""),
            verdict=json["verdict"],
            exit_code=json.get("exit_code"),
            signal=json.get("signal"),
            stdout=json.get("stdout", ""),
            stderr=json.get("stderr", ""),
            message=json.get("message"),
            truncated=json.get("truncated", False),
            wall_ms=json.get("wall_ms", 0.0),
            cpu_ms=json.get("cpu_ms", 0.0),
            peak_memory_bytes=json.get("peak_memory_bytes", 0),
            isolation=json.get("isolation"),
            start=json.get("start"),
            meta=json.get("meta"),
            compile=cls.from_json(json["compile"]) if json.get("compile") else None,
            cases=tuple(map(cls.from_json, json.get("cases", ()))),
            passed=json.get("passed"),
            json=json,
            peak_rss_bytes=json.get("peak_rss_bytes"),
            return_value=json.get("return_value"),
        )

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"

    @property
    def stdout_bytes(self) -> bytes:
        """Exact, where `stdout` has U+FFFD for what is not UTF-8."""
        return self._exact("stdout")

    @property
    def stderr_bytes(self) -> bytes:
        return self._exact("stderr")

    @property
    def files(self) -> dict[str, bytes]:
        """What the job left in /job/out, by relative path. The job chose these paths."""
        return {path: b64decode(text) for path, text in self.json.get("files_base64", {}).items()}

    @property
    def pid(self) -> int | None:
        """Of a detached process."""
        return self.json.get("pid")

    @property
    def value(self) -> str | None:
        """A cell's last expression, as text."""
        return self.json.get("value")

    @property
    def displays(self) -> list[dict[str, Any]]:
        """What a cell showed, in order, each in all its forms."""
        return list(self.json.get("displays", ()))

    @property
    def pictures(self) -> list[bytes]:
        """The PNG or JPEG of each display that has one."""
        return [b64decode(text) for each in self.displays
                if (text := each.get("png") or each.get("jpeg"))]

    @property
    def html(self) -> list[str]:
        """The HTML of each display that has some. The job wrote it, so do not trust it."""
        return [each["html"] for each in self.displays if "html" in each]

    @property
    def exception(self) -> CellError | None:
        raised = self.json.get("exception")
        return CellError(*(raised.get(key) or "" for key in CellError._fields)) if raised else None

    def _exact(self, stream: str) -> bytes:
        exact = self.json.get(f"{stream}_base64")
        return b64decode(exact) if exact else str(self.json.get(stream, "")).encode()


class Error(Exception):
    """Mayfly could not do what was asked. `result` is set if the cause is a job's `error`."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


class _SystemError(Error, OSError):
    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return system_error, (str(self), errno.errorcode[self.errno])


@cache
def _class_for(number: int) -> type[_SystemError]:
    usual = type(OSError(number, ""))
    return type(usual.__name__, (_SystemError, usual), {"__module__": "mayfly"})


def system_error(message: str, name: str) -> Error:
    """An `Error` that is also the `OSError` for an errno such as "ENOENT"."""
    number = getattr(errno, name, None)
    if not isinstance(number, int):
        return Error(message)
    error = _class_for(number)(message)
    error.errno, error.strerror = number, message
    return error


class Port(str):
    """Where a sandbox's port is reached: "127.0.0.1:N" on this machine, or a URL at a service.

    Either way, an HTTP request goes to `url`, which ends with a slash, with `headers`.
    """

    url: str
    headers: dict[str, str]

    @classmethod
    def at(cls, place: str, headers: dict[str, str]) -> Port:
        port = cls(place)
        port.url = place if "://" in place else f"http://{place}/"
        port.headers = headers
        return port
