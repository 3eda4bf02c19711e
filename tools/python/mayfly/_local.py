"""The transport that runs the `mayfly` command on this machine."""

import json
import os
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL

from mayfly import _batch
from mayfly._command import output_of, start
from mayfly._job import encode
from mayfly._result import Error, Port
from mayfly._transport import Cancel, Json

JOBS_AHEAD_PER_SLOT = 4
MIN_JOBS_AHEAD = 64
UPSTREAM_PROXY = "upstream_proxy"


def _parse(line: bytes) -> Json:
    try:
        result = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Error(f"cannot read what the mayfly command printed: {error}") from None
    if not isinstance(result, dict) or "verdict" not in result:
        raise Error("the mayfly command printed something other than a result")
    return result


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mayfly-") as folder:
        yield Path(folder)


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
        yield from map(_parse, lines)


@contextmanager
def _as_stdin(content: bytes) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


class Local:
    """Sandboxes are those of `tenant`. A job that is run by itself names its own."""

    def __init__(self, tenant: str | None = None) -> None:
        self._tenant = [] if tenant is None else [f"--tenant={tenant}"]

    def run(self, job: Json, cancel: Cancel) -> Json:
        # A batch of one, for its retries.
        [result] = _stream(iter([job]), job, 1, cancel, "--bare-messages")
        result.pop("line", None)
        return result

    def run_many(self, jobs: Iterator[Json], defaults: Json, parallel: int | None,
                 cancel: Cancel) -> Generator[Json, None, None]:
        return _stream(jobs, defaults, parallel, cancel)

    def create(self, settings: Json, cancel: Cancel) -> str:
        with _as_stdin(_encode_within(settings, settings)) as stdin:
            return self._call("create", *_bounds(settings), "--job=-", stdin=stdin, cancel=cancel)

    def exec(self, sandbox: str, job: Json, cancel: Cancel) -> Json:
        arguments = ["exec", sandbox, "--json", *self._tenant, "--job=-"]
        with _as_stdin(encode(job)) as stdin, start(arguments, stdin, cancel) as command:
            output = command.stdout.read()
            if not output.endswith(b"\n"):
                raise command.failure()
            command.process.wait()
            return _parse(output)

    def write(self, sandbox: str, path: str, content: bytes, mode: int | None,
              cancel: Cancel) -> None:
        if os.path.basename(path) in ("", ".", ".."):
            raise Error(f"{path!r} is not the path of a file")
        options = [] if mode is None else [f"--mode={mode:o}"]
        with _as_stdin(content) as stdin:
            self._call("cp", *options, "-", f"{sandbox}:{path}", stdin=stdin, cancel=cancel)

    def read(self, sandbox: str, path: str, cancel: Cancel) -> bytes:
        with _scratch() as folder:
            copy = folder / "content"
            self._call("cp", "-L", f"{sandbox}:{path}", str(copy), cancel=cancel)
            if not copy.is_file():
                raise Error(f"{path} in the sandbox is not a regular file")
            return copy.read_bytes()

    def snapshot(self, sandbox: str, name: str, cancel: Cancel) -> None:
        self._call("snapshot", "--", sandbox, name, cancel=cancel)

    def port(self, sandbox: str, port: int, cancel: Cancel) -> Port:
        return Port.at(self._call("port", "--", sandbox, str(port), cancel=cancel), {})

    def fork(self, sandbox: str, cancel: Cancel) -> str:
        return self._call("fork", sandbox, cancel=cancel)

    def remove(self, sandbox: str) -> None:
        try:
            self._call("rm", sandbox, cancel=Cancel())
        except Error:
            listing = json.loads(self._call("ps", "--json", cancel=Cancel()))
            if any(each["id"] == sandbox for each in listing):
                raise

    def _call(self, verb: str, *arguments: str, stdin: int = DEVNULL, cancel: Cancel) -> str:
        return output_of([verb, *self._tenant, *arguments], stdin, cancel).strip()
