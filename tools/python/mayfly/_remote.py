"""The transport that calls a `mayfly serve`."""

import math
import time
import uuid
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from urllib.parse import urlencode

from mayfly._holds import reporting_holds
from mayfly._http import Refusal, Service, Unreachable, headers_for, parse_reply, pause
from mayfly._job import encode
from mayfly._pool import run_each
from mayfly._remote_box import RemoteBox
from mayfly._result import Error
from mayfly._transport import Cancel, Json, Listener, bytes_of

DEFAULT_PARALLEL = 8
# How long a job's call goes on trying once the service has gone, as it does for a restart.
RESTART_SECONDS = 30
HOLD_POLL_SECONDS = 60
# What the command would give as a verdict, the service refuses at the door.
VERDICTS_BY_CODE = {"invalid_job": "invalid", "too_large": "invalid", "not_found": "invalid",
                    "denied": "denied"}
NEVER_RAN: Json = {"exit_code": None, "signal": None, "stdout": "", "stderr": "",
                   "truncated": False, "wall_ms": 0, "cpu_ms": 0, "peak_memory_bytes": 0,
                   "peak_rss_bytes": None, "isolation": None, "start": None}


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

    def _call(self, method: str, path: str, body: bytes | None, cancel: Cancel) -> Json:
        return parse_reply(
            self._service.request(method, path, body, headers_for(self._tenant), cancel))

    def _post(self, path: str, body: bytes, headers: dict[str, str], cancel: Cancel) -> Json:
        """The idempotency key makes it safe to ask again."""
        give_up = math.inf
        while True:
            began = time.monotonic()
            try:
                return parse_reply(self._service.request("POST", path, body, headers, cancel))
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
            job = parse_reply(
                self._service.request("POST", f"{route}wait=false", body, headers, Cancel()))
            self._service.request("DELETE", f"/v1/jobs/{job['job_id']}", None, headers, Cancel())

    def _listen(self, job_id: str, headers: dict[str, str], listener: Listener,
                cancel: Cancel) -> None:
        """If the service goes, the result still has all the output."""
        stream = self._service.events(f"/v1/jobs/{job_id}/events", headers, cancel)
        with suppress(Unreachable), closing(stream):
            for name, event in stream:
                if name == "result":
                    return
                if name in ("stdout", "stderr"):
                    listener(name, bytes_of(event))

    def _held(self, headers: dict[str, str], cancel: Cancel) -> list[str]:
        path = f"/v1/jobs?state=pending_approval&idempotency_key={headers['Idempotency-Key']}"
        page = parse_reply(self._service.request("GET", path, None, headers, cancel))
        # A service that ignores the key also names no submitter.
        return [job["job_id"] for job in page.get("jobs", ()) if "submitter" in job]

    def _submit(self, route: str, job: Json, listener: Listener | None, cancel: Cancel) -> Json:
        job = {"id": "1", **job}  # as the command names a single job
        body = encode(job)
        headers = {**headers_for(job.get("tenant", self._tenant)),
                   "Idempotency-Key": uuid.uuid4().hex}
        try:
            with reporting_holds(lambda: self._held(headers, cancel), HOLD_POLL_SECONDS):
                if listener:
                    queued = self._post(f"{route}wait=false", body, headers, cancel)
                    self._listen(queued["job_id"], headers, listener, cancel)
                return self._post(f"{route}wait=true", body, headers, cancel)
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
        return self._submit("/v1/jobs?", job, None, cancel)

    def run_many(self, jobs: Iterator[Json], defaults: Json, parallel: int | None,
                 cancel: Cancel) -> Generator[Json, None, None]:
        return run_each(self.run, map(_checked, jobs), parallel or DEFAULT_PARALLEL, cancel)

    def create(self, settings: Json, cancel: Cancel) -> str:
        # It ignores `cancel`: a sandbox whose id never arrived could not be removed.
        return str(self._call("POST", "/v1/sandboxes", encode(settings), Cancel())["id"])

    def sandboxes(self, labels: Mapping[str, str], cancel: Cancel) -> list[Json]:
        query = urlencode([("label", f"{key}={value}") for key, value in labels.items()])
        return list(self._call("GET", f"/v1/sandboxes?{query}", None, cancel)["sandboxes"])

    def box(self, id: str) -> RemoteBox:
        return RemoteBox(id, self._service, self._tenant, self._submit)
