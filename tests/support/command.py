"""Runs the `mayfly` command as a user would."""
import json
import os
import subprocess
from subprocess import DEVNULL, PIPE

from support.paths import BIN

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def python(code):
    """The arguments of `run` for a Python job."""
    return ["--lang", "python", "-c", code]


def shell(code):
    """The arguments of `run` for a shell job."""
    return ["--lang", "sh", "-c", code]


def flatten(arguments):
    for argument in arguments:
        if isinstance(argument, (list, tuple)):
            yield from flatten(argument)
        else:
            yield argument if isinstance(argument, bytes) else str(argument)


def complaint(done):
    """Checks that Mayfly refused with one line and exit 125, and returns the line."""
    text = done.stderr.decode()
    assert done.returncode == 125, text
    assert text.startswith("mayfly: ") and text.endswith("\n") and text.count("\n") == 1, text
    return text


class Result(dict):
    """A job's JSON result. `status` is what `mayfly` exited with."""

    def __init__(self, text, status):
        super().__init__(json.loads(text))
        self.status = status

    def expect(self, verdict, **fields):
        """Checks the verdict, the message that it calls for, `status` and any other field."""
        actual = {**self, "status": self.status}
        wanted = {"verdict": verdict, **fields}
        assert {name: actual.get(name) for name in wanted} == wanted, repr(actual)[:2000]
        if verdict not in ("ok", "failed"):
            assert self["message"]
        return self


class Mayfly:
    """Arguments may be paths, numbers and nested lists. Keywords go to subprocess.Popen."""

    def __init__(self, environment, folder, started, program=BIN / "mayfly"):
        self.environment = environment
        self.folder = folder
        self.started = started
        self.program = program

    @property
    def home(self):
        return self.folder / self.environment["MAYFLY_HOME"]

    def using(self, **variables):
        """The same command with other environment variables. None removes one."""
        merged = {**self.environment, **variables}
        kept = {name: os.fspath(value) for name, value in merged.items() if value is not None}
        return Mayfly(kept, self.folder, self.started, self.program)

    def popen(self, *arguments, through=(), **options):
        """Starts `mayfly ARGUMENTS`, behind the command `through`. It ends with the test."""
        defaults = dict(stdin=DEVNULL, stdout=PIPE, stderr=PIPE, cwd=self.folder)
        command = list(flatten([through, self.program, arguments]))
        process = subprocess.Popen(command, env=self.environment, **{**defaults, **options})
        self.started.append(process)
        return process

    def __call__(self, *arguments, input=None, **options):
        """Runs `mayfly ARGUMENTS` to its end. Input and output are bytes."""
        if input is not None:
            options["stdin"] = PIPE
        process = self.popen(*arguments, **options)
        stdout, stderr = process.communicate(input)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *arguments, **options):
        return self("run", *arguments, **options)

    def output(self, *arguments, **options):
        """The stdout, as text, of a job that must succeed with nothing on stderr."""
        done = self.run(*arguments, **options)
        assert (done.returncode, done.stderr.decode(errors="replace")) == (0, "")
        return done.stdout.decode()

    def result(self, *arguments, **options):
        done = self.run("--json", *arguments, **options)
        assert done.stdout, done.stderr
        return Result(done.stdout, done.returncode)
