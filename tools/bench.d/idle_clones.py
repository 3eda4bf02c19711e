"""Clones whose Python has started and is waiting."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from contest import BenchError, Stage

WAITING = "print(flush=True); open(0).read()"


@contextmanager
def idle_clones(stage: Stage, count: int, memory: str) -> Iterator[list[int]]:
    """Gives the process ids of their monitors."""
    monitors = []
    with ExitStack() as stack:
        for _ in range(count):
            owner = stack.enter_context(subprocess.Popen(
                [stage.mayfly, "run", "--memory", memory, "--timeout", "1h", "--lang", "python",
                 "-c", WAITING], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                env=stage.environment))
            stack.callback(owner.kill)
            if not owner.stdout or not owner.stdout.readline():
                raise BenchError("an idle clone did not start")
            # Those that built its template may still be ending.
            children = Path(f"/proc/{owner.pid}/task/{owner.pid}/children").read_text().split()
            monitors.append(int(children[-1]))
        yield monitors
