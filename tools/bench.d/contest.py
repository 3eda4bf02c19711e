"""What a group of the benchmark is made of.

Each group_*.py beside this file defines GROUP, and is found by its name.
"""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

HANG_GUARD_SECONDS = 600
# The output is not in the code, so a message that quotes the code cannot pass for it.
HELLO_CODE = "print(123 * 456)"
HELLO_OUTPUT = b"56088"

# Does a contender's work once, and gives what it cost: lower is better.
Measure = Callable[[], float]


class BenchError(Exception):
    pass


class Skipped(Exception):
    """A group cannot run here, for the reason given."""


@dataclass(frozen=True)
class Stage:
    """The build under test, and an empty folder that holds its state and the groups' files."""

    build: Path
    folder: Path
    endings: ExitStack = field(default_factory=ExitStack)  # unwound after each group

    @property
    def mayfly(self) -> Path:
        return self.build / "bin/mayfly"

    @property
    def lib(self) -> Path:
        return self.build / "lib/mayfly"

    @property
    def environment(self) -> dict[str, str]:
        return {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8",
                "MAYFLY_HOME": os.fspath(self.folder / "home")}

    def hello_script(self) -> Path:
        path = self.folder / "hello.py"
        path.write_text(HELLO_CODE + "\n")
        return path

    def add_image(self, name: str, folder: str) -> None:
        """Puts an image that `make bench-images` has left in the build into the store."""
        if not (self.build / folder / "image.json").exists():
            raise BenchError(f"{self.build / folder} is missing; run `make bench-images`")
        store, version = self.folder / "home/images/default", f".{os.urandom(8).hex()}"
        store.mkdir(parents=True, exist_ok=True)
        (store / version).symlink_to(self.build / folder)
        (store / name).symlink_to(version)

    def output(self, *arguments: str) -> str:
        """What `mayfly` prints. It must succeed."""
        done = subprocess.run([self.mayfly, *arguments], stdin=subprocess.DEVNULL, text=True,
                              capture_output=True, env=self.environment)
        if done.returncode != 0:
            raise BenchError(f"mayfly {shlex.join(arguments)} failed: {done.stderr[-2000:]}")
        return done.stdout.strip()

    def timed(self, *command: str | Path, expect: bytes, stdin: Path = Path(os.devnull)) -> Measure:
        """The seconds from a command's start to its exit. It must succeed, and print `expect`."""
        words = [os.fspath(word) for word in command]
        environment = self.environment

        def measure() -> float:
            with stdin.open("rb") as source:
                start = time.perf_counter()
                done = subprocess.run(words, stdin=source, capture_output=True, env=environment)
                seconds = time.perf_counter() - start
            if done.returncode != 0 or expect not in done.stdout:
                said = (done.stdout + done.stderr)[-2000:].decode(errors="replace")
                raise BenchError(f"{shlex.join(words)} did not do its work, and exited with "
                                 f"{done.returncode}:\n{said}")
            return seconds

        return measure

    def peak_memory(self, *command: str | Path) -> Measure:
        """In MiB. GNU time starts the command, since a child of Python inherits Python's peak."""
        record = self.folder / "peak-memory"
        run = self.timed("/usr/bin/time", "-f", "%M", "-o", record, *command, expect=b"")

        def measure() -> float:
            run()
            return int(record.read_text()) / 1024

        return measure


def reported(stage: Stage, command: Sequence[str | Path]) -> Measure:
    """The seconds that a command has timed for itself, and printed in brackets."""
    def measure() -> float:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True,
                              env=stage.environment)
        seconds = re.search(rb"\[(\d+\.\d+)\]", done.stdout)
        if not seconds:
            raise BenchError(f"{command[0]} gave no time: {(done.stdout + done.stderr)[-500:]!r}")
        return float(seconds[1])

    return measure


@dataclass(frozen=True)
class Target:
    """`contender` should cost at most this many times what `against` does."""

    contender: str
    against: str
    at_most: float


@dataclass(frozen=True)
class Group:
    title: str
    contenders: Callable[[Stage], Mapping[str, Measure]]
    targets: tuple[Target, ...]
    rounds: int
    unit: str = "s"
    starts_guests: bool = True
    outside_rig: bool = False  # it needs parallel CPUs or a real disk, or is too long to emulate
    # What it needs of the host beyond Mayfly and plain Python: memory_root.py copies these.
    programs: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # or folders; a relative path starts at the build

    @property
    def timed(self) -> bool:
        return self.unit == "s"
