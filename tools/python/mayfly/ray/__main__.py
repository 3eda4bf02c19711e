"""Run a file of JSON jobs on a Ray cluster, with the results and --resume of `mayfly batch`."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from mayfly._command import find_program
from mayfly._result import Error
from mayfly.ray._cluster import Cluster
from mayfly.ray._placement import count_slots
from mayfly.ray._runner import listen

EXIT_CODE_MAYFLY = 125
REVIEW_SECONDS = 2
# Twice the slots keeps every node busy, and the least leaves room for a cluster to grow.
JOBS_PER_SLOT, MIN_JOBS, MAX_JOBS = 2, 32, 4096


def parse_arguments(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Returns ours, and those of `mayfly batch` that the nodes need too."""
    parser = argparse.ArgumentParser(
        prog="python -m mayfly.ray", usage="%(prog)s JOBS [OPTIONS]", description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False,
        epilog="The other options of `mayfly batch` apply on each node.\n\nexample:\n"
               "  %(prog)s samples.jsonl -o results.jsonl --address head:6379 --timeout 10s")
    add = parser.add_argument
    add("input", metavar="JOBS", help="the file of jobs, or - for stdin")
    add("-o", "--output", metavar="FILE", default="-", help="write the results here")
    add("--resume", action="store_true", help="keep the results in FILE, and run the other jobs")
    add("--rerun", metavar="VERDICTS", help="with --resume, run the jobs with these again")
    add("--overwrite", action="store_true", help="discard the results in FILE")
    add("--address", help="the cluster (default: $RAY_ADDRESS, else the one on this machine)")
    add("-j", "--jobs", metavar="N", help="jobs given to Ray at once (default: twice its slots)")
    add("--node-wait", metavar="SECONDS", type=float, default=60,
        help="how long jobs wait when no node could run them (default: 60)")
    arguments, others = parser.parse_known_args(words)
    if others and others[0] in words and words.index(others[0]) < words.index(arguments.input):
        parser.error(f"put the file of jobs before {others[0]}")
    # A node's own default must not decide this.
    return arguments, [f"--isolation={os.environ.get('MAYFLY_ISOLATION') or 'microvm'}", *others]


def batch_arguments(arguments: argparse.Namespace, cluster: Cluster) -> list[str]:
    at_once = min(MAX_JOBS, max(MIN_JOBS, JOBS_PER_SLOT * count_slots(cluster.nodes)))
    flags = [f"--{name}" for name in ("resume", "overwrite") if getattr(arguments, name)]
    flags += [f"--rerun={arguments.rerun}"] if arguments.rerun else []
    return [f"--output={arguments.output}", f"--jobs={arguments.jobs or at_once}", *flags]


def serve(batch: "subprocess.Popen[bytes]", cluster: Cluster,
          events: "SimpleQueue[Callable[[], None]]") -> None:
    def wake_at_the_end() -> None:
        batch.wait()
        events.put(lambda: None)

    threading.Thread(target=wake_at_the_end, daemon=True).start()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: batch.send_signal(received))
    reviewed = time.monotonic()
    while batch.returncode is None:
        with suppress(Empty):
            events.get(timeout=REVIEW_SECONDS)()
        if time.monotonic() - reviewed >= REVIEW_SECONDS:
            cluster.review()
            reviewed = time.monotonic()


def drive(arguments: argparse.Namespace, options: list[str]) -> int:
    program = find_program()
    # Results may go to stdout, and nothing of Ray's may.
    stdout = os.dup(1)
    os.dup2(2, 1)
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    events: SimpleQueue[Callable[[], None]] = SimpleQueue()
    with (closing(Cluster(arguments.address, options, arguments.node_wait, events)) as cluster,
          tempfile.TemporaryDirectory(prefix="mayfly-") as folder):
        runner = f"{folder}/runner"
        listen(runner, cluster.submit, events)
        with subprocess.Popen([program, "batch", f"--runner={runner}", *options,
                               *batch_arguments(arguments, cluster), "--", arguments.input],
                              stdout=stdout) as batch:
            try:
                serve(batch, cluster, events)
            finally:
                batch.terminate()
    return batch.returncode if batch.returncode >= 0 else 128 - batch.returncode


def main() -> int:
    try:
        return drive(*parse_arguments(sys.argv[1:]))
    except (Error, OSError) as error:
        print(f"mayfly: {error}", file=sys.stderr)
        return EXIT_CODE_MAYFLY
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
