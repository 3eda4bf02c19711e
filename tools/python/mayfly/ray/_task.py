"""What runs on a node. It is sent there whole, so it imports nothing of this package."""

import json
import os
import shutil
import socket
import subprocess


def error_result(message: str) -> bytes:
    return json.dumps({
        "id": "", "verdict": "error", "exit_code": None, "signal": None, "stdout": "", "stderr": "",
        "truncated": False, "wall_ms": 0.0, "cpu_ms": 0.0, "peak_memory_bytes": 0,
        "peak_rss_bytes": None,
        "isolation": None, "start": None, "message": message, "meta": None,
    }).encode() + b"\n"


def run_line(job: bytes, options: list[str]) -> bytes:
    """Returns the result's line. Templates stay in the node's state folder from task to task."""
    node = socket.gethostname()
    program = shutil.which(os.environ.get("MAYFLY_PROGRAM") or "mayfly")
    if not program:
        return error_result(f"the node {node} has no mayfly command: install it there")
    # Ray kills a worker whose task it no longer wants, and the job should go with it.
    tether = ["setpriv", "--pdeathsig=TERM"] if shutil.which("setpriv") else []
    done = subprocess.run([*tether, program, "batch", *options, "--bare-messages", "-j1", "-"],
                          input=job, capture_output=True)
    if done.returncode in (0, 1) and done.stdout.endswith(b"\n") and done.stdout.count(b"\n") == 1:
        return done.stdout
    words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    cause = words.removeprefix("mayfly: ") or f"mayfly ended with status {done.returncode}"
    return error_result(f"on the node {node}: {cause}")
