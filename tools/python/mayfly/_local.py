"""The transport that runs the `mayfly` command on this machine."""

import json
import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from subprocess import DEVNULL

from mayfly import _batch
from mayfly._command import as_stdin, output_of, parse_result
from mayfly._job import encode
from mayfly._local_box import LocalBox
from mayfly._transport import Cancel, Json

JOBS_AHEAD_PER_SLOT = 4
MIN_JOBS_AHEAD = 64
UPSTREAM_PROXY = "upstream_proxy"


def _bounds(defaults: Json) -> Iterator[str]:
    """JSON may not go past the command's level and network, which here are the caller's to set."""
    if "isolation" in defaults:
        yield f"--isolation={defaults['isolation']}"
    if isinstance(defaults.get("allow"), (list, tuple)):
        yield from (f"--allow={destination}" for destination in defaults["allow"])
    with suppress(TypeError, LookupError):  # the command names the mistake
        yield from (f"--allow={destination}" for secret in defaults["secrets"]
                    if not isinstance(secret["destinations"], str)
                    for destination in secret["destinations"])
    if UPSTREAM_PROXY in defaults:
        yield f"--upstream-proxy={defaults[UPSTREAM_PROXY]}"


def _encode_within(job: Json, defaults: Json) -> bytes:
    """Leaves out what `_bounds` has made an option, since no JSON job may say it."""
    return encode({key: value for key, value in job.items()
                   if key != UPSTREAM_PROXY or value != defaults.get(key)})


def _stream(jobs: Iterator[Json], defaults: Json, parallel: int | None, cancel: Cancel,
            *more: str) -> Generator[Json, None, None]:
    options = [*_bounds(defaults), *more]
    if parallel is not None:
        options = [*options, "-j", str(parallel)]
    window = max(MIN_JOBS_AHEAD, JOBS_AHEAD_PER_SLOT * (parallel or os.cpu_count() or 1))
    texts = (_encode_within(job, defaults) for job in jobs)
    with closing(_batch.stream(texts, options, window, cancel)) as lines:
        yield from map(parse_result, lines)


class Local:
    """Sandboxes are those of `tenant`. A job that is run by itself names its own."""

    def __init__(self, tenant: str | None = None) -> None:
        self._tenant = [] if tenant is None else [f"--tenant={tenant}"]

    def run(self, job: Json, cancel: Cancel) -> Json:
        # A batch of one, for its retries.
        [result] = _stream(iter([job]), job, 1, cancel, "--bare-messages")
        result.pop("line", None)
        result.pop("input_hash", None)
        return result

    def run_many(self, jobs: Iterator[Json], defaults: Json, parallel: int | None,
                 cancel: Cancel) -> Generator[Json, None, None]:
        return _stream(jobs, defaults, parallel, cancel)

    def create(self, settings: Json, cancel: Cancel) -> str:
        arguments = ["create", *self._tenant, *_bounds(settings), "--job=-"]
        with as_stdin(_encode_within(settings, settings)) as stdin:
            return output_of(arguments, stdin, cancel).decode().strip()

    def sandboxes(self, labels: Mapping[str, str], cancel: Cancel) -> list[Json]:
        wanted = (f"--label={key}={value}" for key, value in labels.items())
        return list(json.loads(output_of(["ps", "--json", *self._tenant, *wanted], DEVNULL,
                                         cancel)))

    def box(self, id: str) -> LocalBox:
        return LocalBox(id, self._tenant)
