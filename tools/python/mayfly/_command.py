"""One run of the `mayfly` command, which never outlives the call that started it."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote

from mayfly._holds import reporting_holds
from mayfly._result import Error, system_error
from mayfly._transport import Cancel, Json

GRACE_SECONDS = 10
COMPLAINT_BYTES = 4096
WITH_PASSWORD = re.compile(
    r"(?P<before>--upstream-proxy=(\w+://)?[^:]*):(?!//)(?P<password>.*)(?P<after>@[^@]*)")


def find_program() -> str:
    name = os.environ.get("MAYFLY_PROGRAM") or "mayfly"
    if path := shutil.which(name):
        return path
    raise Error(f"there is no command {name}: install Mayfly, or set MAYFLY_PROGRAM to its path")


@dataclass
class Command:
    process: "subprocess.Popen[bytes]"
    stdout: IO[bytes]
    stderr: IO[bytes]

    def failure(self, output: bytes = b"") -> Error:
        """Waits for the command, and puts its last words in an exception.

        Under --json, its `output` ends with the errno of a guest's refusal.
        """
        status = self.process.wait()
        with suppress(ValueError, LookupError, TypeError):
            refusal = json.loads(output[output.rindex(b'{"error"'):])["error"]
            return system_error(refusal["message"], refusal["errno"])
        self.stderr.seek(max(0, self.stderr.seek(0, os.SEEK_END) - COMPLAINT_BYTES))
        lines = self.stderr.read().decode(errors="replace").splitlines()
        if status < 0:
            return Error(f"the mayfly command was killed by signal {-status}")
        words = "\n".join(line.removeprefix("mayfly: ") for line in lines)
        return Error(words or f"the mayfly command exited with {status}")

    def stop(self) -> None:
        """SIGTERM lets the command tidy up, and its sandboxes end with it in any case."""
        try:
            self.process.terminate()
            self.stdout.close()
            if self.process.stderr:
                self.process.stderr.close()
            self.process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.process.kill()
            self.process.wait()


def _hide_password(arguments: Sequence[str]) -> tuple[list[str], dict[str, str] | None]:
    """Moves an upstream proxy's password to a variable, where other users cannot read it."""
    shown, environment = [], None
    for argument in arguments:
        if login := WITH_PASSWORD.fullmatch(argument):
            environment = {**os.environ, "MAYFLY_UPSTREAM_PASSWORD": unquote(login["password"])}
            argument = login["before"] + login["after"]
        shown.append(argument)
    return shown, environment


def _held_in(stderr: IO[bytes]) -> Callable[[], list[str]]:
    """Reads the command's new messages, and leaves the file's own position alone."""
    offset = 0

    def find() -> list[str]:
        nonlocal offset
        text = os.pread(stderr.fileno(), 1 << 20, offset)
        offset += text.rfind(b"\n") + 1
        return re.findall(r"waiting for `mayfly approve (\w+)`", text.decode(errors="replace"))

    return find


@contextmanager
def start(arguments: Sequence[str], stdin: int, cancel: Cancel,
          pipe_stderr: bool = False) -> Iterator[Command]:
    arguments, environment = _hide_password(arguments)
    # A file, unlike a pipe, needs no reader to keep the command going.
    with tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen([find_program(), *arguments], stdin=stdin,
                                       stdout=subprocess.PIPE, env=environment,
                                       stderr=subprocess.PIPE if pipe_stderr else stderr)
        except OSError as error:
            raise Error(f"cannot start the mayfly command: {error}") from error
        assert process.stdout
        command = Command(process, process.stdout, stderr)
        try:
            with cancel.calling(process.terminate), reporting_holds(_held_in(stderr), 1):
                yield command
        finally:
            command.stop()


def output_of(arguments: Sequence[str], stdin: int, cancel: Cancel) -> bytes:
    """For a command that must succeed."""
    with start(arguments, stdin, cancel) as command:
        output = command.stdout.read()
        if command.process.wait() != 0:
            raise command.failure(output)
        return output


def parse_result(line: bytes) -> Json:
    try:
        result = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Error(f"cannot read what the mayfly command printed: {error}") from None
    if not isinstance(result, dict) or "verdict" not in result:
        raise Error("the mayfly command printed something other than a result")
    return result


@contextmanager
def as_stdin(content: bytes) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()
