"""Requests to `mayfly serve`, each on a connection of its own, which a `Cancel` can break."""

import json
import socket
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import IO
from urllib.parse import SplitResult, urlsplit

from mayfly._result import Error, system_error
from mayfly._transport import Cancel, Events, Json

CONNECT_SECONDS = 30
PIECE_BYTES = 1 << 16

Body = bytes | IO[bytes] | None


class Unreachable(Error):
    """No reply came, so the request may or may not have been carried out."""


class Refusal(Error):
    """The service answered with an error."""

    def __init__(self, status: int, body: bytes, retry_after: str | None) -> None:
        try:
            error = json.loads(body)["error"]
            self.code, message = str(error["code"]), str(error["message"])
            self.quota, self.errno = str(error.get("quota", "")), str(error.get("errno", ""))
        except (ValueError, LookupError, TypeError):
            self.code = self.quota = self.errno = ""
            message = f"the service answered with HTTP status {status}"
        super().__init__(message)
        self.status = status
        self.retry_seconds = int(retry_after) if retry_after and retry_after.isdigit() else 1


def _failure(status: int, body: bytes, retry_after: str | None = None) -> Error:
    refusal = Refusal(status, body, retry_after)
    return system_error(str(refusal), refusal.errno) if refusal.errno else refusal


def parse_reply(content: bytes) -> Json:
    with suppress(ValueError):
        if isinstance(reply := json.loads(content), dict):
            return reply
    raise Error("the reply is not that of a Mayfly service")


def headers_for(tenant: object) -> dict[str, str]:
    return {"Content-Type": "application/json",
            **({} if tenant is None else {"Mayfly-Tenant": header_value("tenant", str(tenant))})}


class _UnixConnection(HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)


def pause(seconds: float, cancel: Cancel) -> None:
    cancelled = threading.Event()
    with cancel.calling(cancelled.set):
        if cancelled.wait(seconds):
            raise Error("the call was cancelled")


def header_value(what: str, text: str) -> str:
    """Refuses what a header cannot carry, without repeating it: it may be a secret."""
    if not (text.isascii() and text.isprintable()):
        raise Error(f"the {what} must be printable ASCII")
    return text


def _split(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "unix" and parts.path and not parts.netloc:
            return parts
        if (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
                and parts.path.isascii()):
            return parts
    raise Error(f"{url!r} is not http://HOST:PORT, https://HOST:PORT or unix:///PATH")


class Service:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = _split(url)
        self.last_connected = 0.0  # by time.monotonic(), or 0 for never
        # One that was read from a file ends in a newline.
        token = header_value("token", (token or "").strip())
        self.credentials = {"Authorization": f"Bearer {token}"} if token else {}

    def _connection(self) -> HTTPConnection:
        if self._url.scheme == "unix":
            return _UnixConnection(self._url.path)
        if self._url.scheme == "https":
            return HTTPSConnection(self._url.netloc, timeout=CONNECT_SECONDS)
        return HTTPConnection(self._url.netloc, timeout=CONNECT_SECONDS)

    def url_of(self, path: str) -> str:
        """Behind a Unix socket it names localhost, as curl's --unix-socket wants."""
        if self._url.scheme == "unix":
            return f"http://localhost{path}"
        return f"{self._url.scheme}://{self._url.netloc}{self._url.path.rstrip('/')}{path}"

    @contextmanager
    def _reply(self, method: str, path: str, body: Body, headers: Mapping[str, str],
               cancel: Cancel) -> Iterator[HTTPResponse]:
        prefix = "" if self._url.scheme == "unix" else self._url.path.rstrip("/")
        try:
            with closing(self._connection()) as connection:
                connection.connect()
                self.last_connected = time.monotonic()
                stream = connection.sock
                stream.settimeout(None)  # a job may wait in the queue for any time
                stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

                def hang_up() -> None:
                    with suppress(OSError):
                        stream.shutdown(socket.SHUT_RDWR)

                with cancel.calling(hang_up):
                    # The service may refuse a large body before it has all come.
                    with suppress(BrokenPipeError, ConnectionResetError):
                        connection.request(method, prefix + path, body,
                                           {**self.credentials, **headers})
                    with connection.getresponse() as reply:
                        if reply.status >= 300:
                            raise _failure(reply.status, reply.read(),
                                           reply.getheader("Retry-After"))
                        yield reply
        except Error:
            raise
        except (OSError, HTTPException) as error:
            raise Unreachable(f"no answer from {self._url.geturl()}: {error}") from error

    def request(self, method: str, path: str, body: Body, headers: Mapping[str, str],
                cancel: Cancel) -> bytes:
        with self._reply(method, path, body, headers, cancel) as reply:
            return reply.read()

    def pieces(self, path: str, headers: Mapping[str, str],
               cancel: Cancel) -> Generator[bytes, None, None]:
        """Yields an empty piece once the reply has begun, and then its body."""
        with self._reply("GET", path, None, headers, cancel) as reply:
            yield b""
            yield from iter(lambda: reply.read(PIECE_BYTES), b"")
            if reply.length:
                raise HTTPException("the reply was cut short")

    def events(self, path: str, headers: Mapping[str, str], cancel: Cancel) -> Events:
        """Yields server-sent events, and raises the one named "error". The caller stops at the
        last that it expects, so the stream's end is a failure too."""
        name = ""
        with self._reply("GET", path, None, headers, cancel) as reply:
            for line in reply:
                field, _, value = line.partition(b": ")
                if field == b"event":
                    name = value.decode().strip()
                elif field == b"data" and name == "error":
                    raise _failure(reply.status, b'{"error": %s}' % value)
                elif field == b"data" and value.endswith(b"\n"):
                    yield name, parse_reply(value)
            raise HTTPException("the stream was cut short")
