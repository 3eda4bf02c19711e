"""Runs programs whose output may be hostile, and finds the line in it that explains a failure."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Word = str | os.PathLike[str]
KEPT_OUTPUT = 4 << 20
# A user namespace that is refused gives the same error.
FULL_DISK = r"(?i)^(?!.*(unshare|namespace)).*(no space left on|disk quota exc|enough free space)"
MORE = "--verbose shows more"


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode()
                   for c in text.expandtabs())


@dataclass(frozen=True)
class Outcome:
    ok: bool
    output: str  # its end, if it is very long

    def find(self, pattern: str) -> str:
        """The last group of the first match, or nothing."""
        match = re.search(pattern, self.output, re.MULTILINE)
        return " ".join(match[match.lastindex or 0].split())[:400] if match else ""

    def last_line(self) -> str:
        """A pattern for it would take minutes on long lines."""
        return " ".join(self.output.rstrip().rpartition("\n")[2].split())[:400]

    def reason(self, *patterns: str) -> str:
        """What the first pattern to match finds, or else the last line."""
        return next(filter(None, map(self.find, patterns)), self.last_line() or "no reason given")


@dataclass
class Runner:
    verbose: bool
    last_ran_out_of_disk: bool = False  # which programs report in too many ways to explain each

    def progress(self, step: str) -> None:
        if self.verbose or sys.stderr.isatty():
            print(f"mayfly: {step}", file=sys.stderr)

    def run(self, command: Sequence[Word], environment: Mapping[str, str], user: int | None = None,
            stdin: int = subprocess.DEVNULL, stdout: int | None = None) -> Outcome:
        """Without `stdout`, that is part of the output too."""
        reader, writer = os.pipe()
        kept = bytearray()
        with open(reader, "rb") as output, subprocess.Popen(
                command, env=environment, cwd="/", stdin=stdin, stderr=writer,
                stdout=writer if stdout is None else stdout,
                user=user, group=user, extra_groups=None if user is None else []) as process:
            os.close(writer)
            try:
                while line := output.readline(1 << 16):
                    kept += line
                    if len(kept) > KEPT_OUTPUT:
                        del kept[:-KEPT_OUTPUT]
                        # The rest of a cut line must not pass for the start of one.
                        kept[:3] = b"..."
                    if self.verbose:
                        print(printable(line.decode(errors="replace").rstrip()), file=sys.stderr)
                process.wait()
            finally:
                process.kill()
        outcome = Outcome(process.returncode == 0, kept.decode(errors="replace"))
        self.last_ran_out_of_disk = not outcome.ok and bool(outcome.find(FULL_DISK))
        return outcome
