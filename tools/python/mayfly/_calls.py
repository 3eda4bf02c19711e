"""The calls that run jobs. Those with a `Cancel` are shared with `mayfly.aio`."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing

from mayfly._job import make_job
from mayfly._local import Local
from mayfly._remote import Remote
from mayfly._result import Error, Result
from mayfly._transport import Cancel, Json, Transport

Options = Mapping[str, object]


def choose_transport(options: Options, tenant: object = None) -> tuple[Transport, Json]:
    """The one place that chooses a transport. Also gives the options that are not about that."""
    rest = dict(options)
    url = rest.pop("url", None) or os.environ.get("MAYFLY_URL")
    token = rest.pop("token", None) or os.environ.get("MAYFLY_TOKEN")
    name = None if tenant is None else str(tenant)
    if url:
        return Remote(str(url), str(token) if token else None, name), rest
    return Local(name), rest


def unless_error(json: Json) -> Result:
    result = Result.from_json(json)
    if result.verdict == "error":
        raise Error(result.message or "Mayfly failed", result)
    return result


def run_job(code: str | None, job: Options, cancel: Cancel) -> Result:
    transport, job = choose_transport(job)
    return unless_error(transport.run(make_job({"code": code, **job}), cancel))


def run_jobs(jobs: Iterable[Options], parallel: int | None, defaults: Options,
             cancel: Cancel) -> Generator[Result, None, None]:
    transport, defaults = choose_transport(defaults)
    made = (make_job(job, defaults) for job in jobs)
    with closing(transport.run_many(made, make_job(defaults), parallel, cancel)) as results:
        yield from map(Result.from_json, results)


def run(code: str | None = None, **job: object) -> Result:
    """Runs one job in a fresh sandbox. The keywords are the keys of a JSON job.

    `code` is Python unless `lang` says otherwise. Every verdict is returned but `error`, which is
    Mayfly's own failure and raises `Error`.
    """
    return run_job(code, job, Cancel())


def run_many(jobs: Iterable[Mapping[str, object]], *, parallel: int | None = None,
             **defaults: object) -> Generator[Result, None, None]:
    """Yields one result for each job, `error` included, in the order in which they end.

    A job with no `id` gets its position, from "1". `jobs` is read from another thread, a bounded
    way ahead. Closing the generator ends the jobs that are running.
    """
    return run_jobs(jobs, parallel, defaults, Cancel())
