"""The transport that calls a `mayfly serve`."""

import json
import math
import time
import uuid
from collections.abc import Generator, Iterator
from contextlib import suppress
from urllib.parse import quote

from mayfly._http import Refusal, Service, Unreachable, header_value, pause
from mayfly._job import encode
from mayfly._pool import run_each
from mayfly._result import Error, Port
from mayfly._transport import Cancel, Json

DEFAULT_PARALLEL = 8
# How long a job's call goes on trying once the service has gone, as it does for a restart.
RESTART_SECONDS = 30
# What the command would give as a verdict, the service refuses at the door.
VERDICTS_BY_CODE = {"invalid_job": "invalid", "too_large": "invalid", "not_found": "invalid",
                    "denied": "denied"}
NEVER_RAN: Json = {"exit_code": None, "signal": None, "stdout": "", "stderr": "",
                   "truncated": False, "wall_ms": 0, "cpu_ms": 0, "peak_memory_bytes": 0,
                   "isolation": None, "start": None}


def _parse(content: bytes) -> Json:
    with suppress(ValueError):
        if isinstance(reply := json.loads(content), dict):
            return reply
    raise Error("the reply is not that of a Mayfly service")


def _headers(tenant: object) -> dict[str, str]:
    return {"Content-Type": "application/json",
            **({} if tenant is None else {"Mayfly-Tenant": header_value("tenant", str(tenant))})}


def _will_pass(refusal: Refusal) -> bool:
    """A queue empties by itself, but a store only when someone deletes from it."""
    return refusal.status == 429 and refusal.quota != "max_storage"


def _checked(job: Json) -> Json:
    """Fails as the job is read, and so after the results of the jobs before it."""
    encode(job)
    return job


class Remote:
    def __init__(self, url: str, token: str | None, tenant: str | None) -> None:
        self._service = Service(url, token)
        self._tenant = tenant

    def _call(self, method: str, path: str, body: bytes | None, cancel: Cancel) -> bytes:
        return self._service.request(method, path, body, _headers(self._tenant), cancel)

    def _await_result(self, route: str, body: bytes, headers: dict[str, str],
                      cancel: Cancel) -> Json:
        """The idempotency key makes it safe to ask again."""
        give_up = math.inf
        while True:
            began = time.monotonic()
            try:
                return _parse(self._service.request("POST", f"{route}wait=true", body, headers,
                                                    cancel))
            except (Refusal, Unreachable) as failure:
                if isinstance(failure, Refusal) and _will_pass(failure):
                    give_up = math.inf
                    pause(failure.retry_seconds, cancel)
                    continue
                # A service that was never there is a wrong URL, and not a restart.
                if not (failure.status == 503 if isinstance(failure, Refusal)
                        else self._service.last_connected):
                    raise
                now = time.monotonic()
                give_up = min(give_up, now + RESTART_SECONDS)
                if self._service.last_connected >= began:  # time spent connected is not downtime
                    give_up = min(give_up + now - began, now + RESTART_SECONDS)
                if now >= give_up:
                    raise
                pause(0.5, cancel)

    def _withdraw(self, route: str, body: bytes, headers: dict[str, str]) -> None:
        with suppress(Error, KeyError):
            job = _parse(self._service.request("POST", f"{route}wait=false", body, headers,
                                               Cancel()))
            self._service.request("DELETE", f"/v1/jobs/{job['job_id']}", None, headers, Cancel())

    def _submit(self, route: str, job: Json, cancel: Cancel) -> Json:
        job = {"id": "1", **job}  # as the command names a single job
        body = encode(job)
        headers = {**_headers(job.get("tenant", self._tenant)), "Idempotency-Key": uuid.uuid4().hex}
        try:
            return self._await_result(route, body, headers, cancel)
        except Refusal as refusal:
            if refusal.code not in VERDICTS_BY_CODE:
                raise
            if refusal.code == "not_found":  # this raises if it is the URL that names nothing
                self._service.request("GET", "/v1/jobs?limit=1", None, headers, cancel)
            return {"id": str(job["id"]), "verdict": VERDICTS_BY_CODE[refusal.code],
                    **NEVER_RAN, "message": str(refusal), "meta": job.get("meta")}
        except Unreachable:
            raise
        except BaseException:
            self._withdraw(route, body, headers)
            raise

    def run(self, job: Json, cancel: Cancel) -> Json:
        return self._submit("/v1/jobs?", job, cancel)

    def run_many(self, jobs: Iterator[Json], defaults: Json, parallel: int | None,
                 cancel: Cancel) -> Generator[Json, None, None]:
        return run_each(self.run, map(_checked, jobs), parallel or DEFAULT_PARALLEL, cancel)

    # These two ignore `cancel`: a sandbox whose id never arrived could not be removed.
    def create(self, settings: Json, cancel: Cancel) -> str:
        return str(_parse(self._call("POST", "/v1/sandboxes", encode(settings), Cancel()))["id"])

    def fork(self, sandbox: str, cancel: Cancel) -> str:
        return str(_parse(self._call("POST", f"/v1/sandboxes/{sandbox}/fork", b"{}",
                                     Cancel()))["id"])

    def exec(self, sandbox: str, job: Json, cancel: Cancel) -> Json:
        job = dict(job)
        keep = "keep=true&" if job.pop("keep", False) else ""
        return self._submit(f"/v1/sandboxes/{sandbox}/exec?{keep}", job, cancel)

    def write(self, sandbox: str, path: str, content: bytes, mode: int | None,
              cancel: Cancel) -> None:
        query = "" if mode is None else f"?mode={mode:o}"
        self._call("PUT", f"/v1/sandboxes/{sandbox}/files/{quote(path)}{query}", content, cancel)

    def read(self, sandbox: str, path: str, cancel: Cancel) -> bytes:
        return self._call("GET", f"/v1/sandboxes/{sandbox}/files/{quote(path)}", None, cancel)

    def snapshot(self, sandbox: str, name: str, cancel: Cancel) -> None:
        self._call("POST", f"/v1/sandboxes/{sandbox}/snapshot", encode({"name": name}), cancel)

    def port(self, sandbox: str, port: int, cancel: Cancel) -> Port:
        reply = self._call("POST", f"/v1/sandboxes/{sandbox}/ports", encode({"port": port}), cancel)
        tenant = {} if self._tenant is None else {"Mayfly-Tenant": self._tenant}
        return Port.at(self._service.url_of(_parse(reply)["path"]),
                       {**self._service.credentials, **tenant})

    def remove(self, sandbox: str) -> None:
        try:
            self._call("DELETE", f"/v1/sandboxes/{sandbox}", None, Cancel())
        except Refusal as refusal:
            if refusal.code != "not_found":
                raise
