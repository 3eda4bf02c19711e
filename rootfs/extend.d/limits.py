"""A build's limits on time and disk. Its cgroup, if it has one, limits memory and processes."""

import resource
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from ids import Ids
from request import BuildError, Request

LOOK_SECONDS = 0.2
COUNT_SECONDS = 30
LONGEST_TIMER_SECONDS = 1e9


def count_bytes(folder: Path, ids: Ids) -> int:
    counted = subprocess.run([*ids.as_owner, "du", "-sxB1", folder], env={"PATH": "/bin"},
                             stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
    return int(counted.split()[0]) if counted else 0


def wait_for_excess(request: Request, folder: Path, ids: Ids, ended: threading.Event) -> str:
    """Counting files is slow, so it mostly waits until the whole disk has grown enough."""
    counted, free, counted_at = 0, shutil.disk_usage(folder).free, time.monotonic()
    while not ended.wait(LOOK_SECONDS):
        now, now_free = time.monotonic(), shutil.disk_usage(folder).free
        if counted + free - now_free > request.disk or now > counted_at + COUNT_SECONDS:
            counted, free, counted_at = count_bytes(folder, ids), now_free, now
        if counted > request.disk:
            return f"the build passed its limit of {request.disk >> 20}M of disk: see --disk"
    return ""


@contextmanager
def limited(request: Request, folder: Path, ids: Ids) -> Iterator[None]:
    """Raises BuildError in the main thread, whatever that is doing, once a limit is passed."""
    ended, excess = threading.Event(), ""

    def watch() -> None:
        nonlocal excess
        if excess := wait_for_excess(request, folder, ids, ended):
            signal.pthread_kill(main_thread, signal.SIGALRM)

    def give_up(_: int, __: FrameType | None) -> None:
        if not ended.is_set():
            raise BuildError(excess or
                             f"the build passed its limit of {request.timeout:g}s: see --timeout")

    if not request.has_cgroup:
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        limit = request.memory if hard < 0 else min(hard, request.memory)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    main_thread = threading.get_ident()
    signal.signal(signal.SIGALRM, give_up)
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        # No other thread runs while a pattern searches hostile output, but a signal gets through.
        signal.setitimer(signal.ITIMER_REAL, min(request.timeout, LONGEST_TIMER_SECONDS))
        yield
    finally:
        ended.set()
        signal.setitimer(signal.ITIMER_REAL, 0)
        watcher.join()
