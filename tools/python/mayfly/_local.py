"""The transport that runs the `mayfly` command on this machine."""

import json
import os
import tempfile
from base64 import b64decode
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mayfly import _batch
from mayfly._command import output_of, start
from mayfly._job import encode
from mayfly._result import Error
from mayfly._transport import Cancel, Json

# The keys that are options of `create` or `exec` too. Other options name things of this host, which
# no other transport could offer.
OPTION_KEYS = frozenset("""
    lang image from workdir user isolation memory cpus disk pids timeout cpu_time max_output
    read_only compile_timeout idle_timeout lifetime keep""".split())
REPEATED_OPTIONS = {"compile_args": "compile-arg", "allow": "allow"}
FILE_MODE = 0o755  # as of a JSON job's files
MAX_ARGUMENT = 100_000
JOBS_AHEAD_PER_SLOT = 4
MIN_JOBS_AHEAD = 64


class _Refused(Error):
    """A job or setting that no command line can express."""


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


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _input(folder: Path, destination: str, content: bytes) -> str:
    descriptor, path = tempfile.mkstemp(dir=folder)
    with open(descriptor, "wb") as file:
        file.write(content)
        os.fchmod(descriptor, FILE_MODE)
    if ":" in destination:
        raise _Refused(f"the path {destination!r} has a colon: use Sandbox.write for it")
    return f"--in={path}:{destination}"


def _options(settings: Json, folder: Path) -> Iterator[str]:
    for key, value in settings.items():
        if key in OPTION_KEYS:
            yield f"--{key.replace('_', '-')}={_text(value)}"
        elif key in REPEATED_OPTIONS:
            yield from (f"--{REPEATED_OPTIONS[key]}={word}" for word in _words(key, value))
        elif key == "env":
            yield from (f"--env={name}={_text(text)}" for name, text in value.items())
        elif key == "files":
            yield from (_input(folder, path, text.encode()) for path, text in value.items())
        elif key == "files_base64":
            yield from (_input(folder, path, b64decode(text)) for path, text in value.items())
        else:
            raise _Refused(f"a sandbox takes no key {key!r}: docs/python.md lists its keys")


def _bounds(defaults: Json) -> Iterator[str]:
    if "isolation" in defaults:
        yield f"--isolation={defaults['isolation']}"
    if isinstance(defaults.get("allow"), (list, tuple)):
        yield from (f"--allow={destination}" for destination in defaults["allow"])


def _words(key: str, value: object) -> list[str]:
    if not isinstance(value, list):
        raise _Refused(f"{key!r} must be a list of words")
    return list(map(_text, value))


def _operands(job: Json, folder: Path) -> list[str]:
    """Takes the keys that say what to run out of `job`."""
    code, command = job.pop("code", None), job.pop("command", None)
    arguments = _words("args", job.pop("args", []))
    if (code is None) == (command is None):
        raise _Refused("a job needs either `code` or `command`")
    if isinstance(command, str):
        return ["--", "sh", "-c", command, *arguments]
    if code is None:
        return ["--", *_words("command", command), *arguments]
    if len(code.encode()) < MAX_ARGUMENT and "\0" not in code:
        return ["-c", code, "--", *arguments]
    source = folder / "main"
    source.write_bytes(code.encode())
    return [str(source), *arguments]


@contextmanager
def _refusing_misfits() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ValueError) as error:
        raise _Refused(f"a value is not of the kind that its key takes: {error}") from None


class Local:
    """Sandboxes are those of `tenant`. A job that is run by itself names its own."""

    def __init__(self, tenant: str | None = None) -> None:
        self._tenant = [] if tenant is None else [f"--tenant={tenant}"]

    def run(self, job: Json, cancel: Cancel) -> Json:
        [result] = self.run_many(iter([job]), job, 1, cancel)
        if result.pop("line", None) and result["verdict"] in ("invalid", "error"):
            result["message"] = result["message"].removeprefix("line 1: ")
        return result

    def run_many(self, jobs: Iterator[Json], defaults: Json, parallel: int | None,
                 cancel: Cancel) -> Generator[Json, None, None]:
        options = list(_bounds(defaults))
        options += [] if parallel is None else ["-j", str(parallel)]
        window = max(MIN_JOBS_AHEAD, JOBS_AHEAD_PER_SLOT * (parallel or os.cpu_count() or 1))
        with closing(_batch.stream(map(encode, jobs), options, window, cancel)) as lines:
            yield from map(_parse, lines)

    def create(self, settings: Json, cancel: Cancel) -> str:
        plain = json.loads(encode(settings))
        with _scratch() as folder, _refusing_misfits():
            return self._call("create", *_options(plain, folder), cancel=cancel)

    def exec(self, sandbox: str, job: Json, cancel: Cancel) -> Json:
        job = json.loads(encode(job))
        label = {"meta": job.pop("meta", None)}
        if "id" in job:
            label["id"] = _text(job.pop("id"))
        try:
            return {**self._exec(sandbox, job, cancel), **label}
        except _Refused as refusal:
            return {"verdict": "invalid", "message": str(refusal), **label}

    def _exec(self, sandbox: str, job: Json, cancel: Cancel) -> Json:
        with _scratch() as folder, tempfile.TemporaryFile() as stdin, _refusing_misfits():
            stdin.write(job.pop("stdin", "").encode())
            stdin.seek(0)
            operands = _operands(job, folder)
            arguments = ["exec", sandbox, "--json", *self._tenant, *_options(job, folder)]
            with start([*arguments, *operands], stdin.fileno(), cancel) as command:
                output = command.stdout.read()
                if not output.endswith(b"\n"):
                    raise command.failure()
                command.process.wait()
                return _parse(output)

    def write(self, sandbox: str, path: str, content: bytes, cancel: Cancel) -> None:
        parent, name = os.path.split(path)
        if name in ("", ".", ".."):
            raise Error(f"{path!r} is not the path of a file")
        # Copying the file itself would put it inside `path`, should that be a folder.
        with _scratch() as scratch:
            folder = scratch / "folder"
            folder.mkdir()
            folder.chmod(0o755)
            (folder / name).write_bytes(content)
            (folder / name).chmod(FILE_MODE)
            self._call("cp", f"{folder}/.", f"{sandbox}:{parent}", cancel=cancel)

    def read(self, sandbox: str, path: str, cancel: Cancel) -> bytes:
        with _scratch() as folder:
            copy = folder / "content"
            self._call("cp", f"{sandbox}:{path}", str(copy), cancel=cancel)
            if not copy.is_file():
                raise Error(f"{path} in the sandbox is not a regular file")
            return copy.read_bytes()

    def snapshot(self, sandbox: str, name: str, cancel: Cancel) -> None:
        self._call("snapshot", "--", sandbox, name, cancel=cancel)

    def fork(self, sandbox: str, cancel: Cancel) -> str:
        return self._call("fork", sandbox, cancel=cancel)

    def remove(self, sandbox: str) -> None:
        try:
            self._call("rm", sandbox, cancel=Cancel())
        except Error:
            listing = json.loads(self._call("ps", "--json", cancel=Cancel()))
            if any(each["id"] == sandbox for each in listing):
                raise

    def _call(self, verb: str, *arguments: str, cancel: Cancel) -> str:
        return output_of([verb, *self._tenant, *arguments], cancel).strip()
