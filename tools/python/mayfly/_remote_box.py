"""A lasting sandbox of a `mayfly serve`."""

import os
import tempfile
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import IO
from urllib.parse import quote, urlencode

from mayfly import _tar
from mayfly._http import Body, Refusal, Service, headers_for, parse_reply
from mayfly._job import encode
from mayfly._result import Port
from mayfly._transport import Cancel, Events, Json, Listener

FILE_ROUTES = {"list": ("GET", "list"), "stat": ("GET", "stat"), "mkdir": ("POST", "mkdir"),
               "move": ("POST", "move"), "remove": ("DELETE", "files")}

Submit = Callable[[str, Json, Listener | None, Cancel], Json]


def _file_route(kind: str, path: str, options: Json) -> str:
    return f"/{kind}/{quote(os.fsencode(path))}?{urlencode(options, errors='surrogateescape')}"


class RemoteBox:
    def __init__(self, id: str, service: Service, tenant: str | None, submit: Submit) -> None:
        self.id = id
        self._service = service
        self._tenant = tenant
        self._headers = headers_for(tenant)
        self._submit = submit
        self._root = f"/v1/sandboxes/{quote(id, safe='')}"

    def _call(self, method: str, route: str, body: Body, cancel: Cancel) -> Json:
        reply = self._service.request(method, self._root + route, body, self._headers, cancel)
        return parse_reply(reply) if reply else {}

    def describe(self, cancel: Cancel) -> Json:
        return self._call("GET", "", None, cancel)

    def exec(self, job: Json, listener: Listener | None, cancel: Cancel) -> Json:
        job = dict(job)
        keep = "keep=true&" if job.pop("keep", False) else ""
        return self._submit(f"{self._root}/exec?{keep}", job, listener, cancel)

    def start(self, job: Json, cancel: Cancel) -> Json:
        return self._submit(f"{self._root}/exec?detach=true&", job, None, cancel)

    def processes(self, cancel: Cancel) -> list[Json]:
        return list(self._call("GET", "/processes", None, cancel)["processes"])

    def wait(self, pid: int, seconds: float | None, cancel: Cancel) -> Json:
        query = "wait=true" if seconds is None else f"timeout={seconds:f}" if seconds else ""
        return self._call("GET", f"/processes/{pid}?{query}", None, cancel)

    def follow(self, pid: int, cancel: Cancel) -> Events:
        return self._service.events(f"{self._root}/processes/{pid}/events", self._headers, cancel)

    def send(self, pid: int, data: bytes, close: bool, cancel: Cancel) -> None:
        self._call("POST", f"/processes/{pid}/stdin{'?close=true' * close}", data, cancel)

    def resize(self, pid: int, size: str, cancel: Cancel) -> None:
        self._call("POST", f"/processes/{pid}/resize", encode({"terminal_size": size}), cancel)

    def signal(self, pid: int, signal: str, cancel: Cancel) -> None:
        self._call("POST", f"/processes/{pid}/signal", encode({"signal": signal}), cancel)

    def write(self, path: str, content: bytes, options: Json, cancel: Cancel) -> None:
        self._call("PUT", _file_route("files", path, options), content, cancel)

    def _get(self, kind: str, path: str, options: Json,
             cancel: Cancel) -> closing[Generator[bytes, None, None]]:
        """Raises a refusal at once."""
        pieces = self._service.pieces(self._root + _file_route(kind, path, options), self._headers,
                                      cancel)
        next(pieces)
        return closing(pieces)

    def read(self, path: str, options: Json, cancel: Cancel) -> bytes:
        with self._get("files", path, options, cancel) as pieces:
            return b"".join(pieces)

    def _put(self, route: str, file: IO[bytes], cancel: Cancel) -> None:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        self._service.request("PUT", self._root + route, file,
                              {**self._headers, "Content-Length": str(size)}, cancel)

    def upload(self, source: Path, path: str, options: Json, cancel: Cancel) -> None:
        if source.is_dir():
            with tempfile.TemporaryFile() as archive:
                _tar.pack(source, archive)
                self._put(_file_route("archive", path, options), archive, cancel)
        else:
            mode = f"{source.stat().st_mode & 0o777:o}"
            with source.open("rb") as file:
                self._put(_file_route("files", path, {"mode": mode, **options}), file, cancel)

    def download(self, path: str, destination: Path, options: Json, cancel: Cancel) -> None:
        try:
            reply = self._get("files", path, options, cancel)
        except IsADirectoryError:
            with self._get("archive", path, options, cancel) as pieces, \
                    tempfile.TemporaryFile() as archive:
                archive.writelines(pieces)
                _tar.unpack(archive, destination)
            return
        with reply as pieces:
            [found] = self.act("stat", path, options, cancel)
            mode = int(found["mode"], 8) if found["type"] == "file" else 0
            _tar.save(pieces, destination, mode)

    def act(self, action: str, path: str, options: Json, cancel: Cancel) -> list[Json]:
        method, kind = FILE_ROUTES[action]
        reply = self._call(method, _file_route(kind, path, options), None, cancel)
        return [reply["file"]] if "file" in reply else list(reply.get("files", ()))

    def watch(self, path: str, options: Json, cancel: Cancel) -> Events:
        return self._service.events(self._root + _file_route("watch", path, options),
                                    self._headers, cancel)

    def contexts(self, cancel: Cancel) -> list[Json]:
        return list(self._call("GET", "/contexts", None, cancel)["contexts"])

    def end_context(self, name: str, remove: bool, cancel: Cancel) -> None:
        route = f"/contexts/{quote(name, safe='')}"
        self._call("DELETE" if remove else "POST", route + "/restart" * (not remove), None, cancel)

    def pause(self, cancel: Cancel) -> None:
        self._call("POST", "/pause", None, cancel)

    def resume(self, cold: bool, cancel: Cancel) -> None:
        self._call("POST", f"/resume{'?cold=true' * cold}", None, cancel)

    def extend(self, time: str, cancel: Cancel) -> None:
        self._call("POST", "/extend", encode({"time": time}), cancel)

    def snapshot(self, name: str, cancel: Cancel) -> None:
        self._call("POST", "/snapshot", encode({"name": name}), cancel)

    def port(self, port: int, cancel: Cancel) -> Port:
        reply = self._call("POST", "/ports", encode({"port": port}), cancel)
        tenant = {} if self._tenant is None else {"Mayfly-Tenant": self._tenant}
        return Port.at(self._service.url_of(reply["path"]), {**self._service.credentials, **tenant})

    def fork(self, cancel: Cancel) -> str:
        # It ignores `cancel`, as creating one does.
        return str(self._call("POST", "/fork", b"{}", Cancel())["id"])

    def remove(self) -> None:
        try:
            self._call("DELETE", "", None, Cancel())
        except Refusal as refusal:
            if refusal.code != "not_found":
                raise
