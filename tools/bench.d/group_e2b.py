"""A sandbox and its first command: through E2B's SDK, by Mayfly's own commands, and as one run."""

import subprocess
import time
from pathlib import Path

from contest import BenchError, Group, Measure, Skipped, Stage, Target
from daemon import Daemon

HERE = Path(__file__).resolve().parent
SUPPORT = HERE.parents[1] / "tests/support"
CLIENTS = HERE.parents[1] / "build/tests/e2b"
NODE = (CLIENTS / "node").resolve()
COMMAND = ("--", "/bin/bash", "-l", "-c", "true")  # what the SDK makes of "true"


def through_sdk(stage: Stage) -> Measure:
    socket = stage.folder / "e2b.sock"
    daemon = Daemon(stage, "--socket", socket)
    node = stage.endings.enter_context(subprocess.Popen(
        [SUPPORT / "offline", NODE, HERE / "e2b_create.mjs"], bufsize=0, stdin=subprocess.PIPE,
        stdout=subprocess.PIPE, env=stage.environment | {
            "E2B_CLIENTS": str(CLIENTS), "MAYFLY_SOCKET": str(socket),
            "E2B_API_KEY": daemon.tenant("default", "--e2b").token}))

    def measure() -> float:
        assert node.stdin and node.stdout
        node.stdin.write(b"\n")
        if not (seconds := node.stdout.readline()):
            raise BenchError("E2B's SDK failed")
        return float(seconds)

    return measure


def own_commands(stage: Stage) -> Measure:
    def measure() -> float:
        start = time.perf_counter()
        sandbox = stage.output("create")
        stage.output("exec", sandbox, *COMMAND)
        seconds = time.perf_counter() - start
        stage.output("rm", sandbox)
        return seconds

    return measure


def contenders(stage: Stage) -> dict[str, Measure]:
    if not NODE.exists():
        raise Skipped("E2B's SDK is missing: `make e2b-clients` needs micromamba or conda")
    return {"warm run": stage.timed(stage.mayfly, "run", *COMMAND, expect=b""),
            "create, exec": own_commands(stage), "SDK": through_sdk(stage)}


GROUP = Group("a new sandbox and one command", contenders, rounds=20,
              targets=(Target("SDK", "create, exec", 1.5), Target("create, exec", "warm run", 2)),
              programs=("/bin/bash", "bash", "unshare", "ip", "setpriv"),
              files=tuple(map(str, (NODE, CLIENTS / "node_modules", SUPPORT / "offline",
                                    SUPPORT / "e2b_client", HERE / "e2b_create.mjs"))))
