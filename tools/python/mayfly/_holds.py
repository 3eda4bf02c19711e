"""Says that a call is waiting for an approver, since it would otherwise seem to hang."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from mayfly._result import Error

FIRST_SECONDS = 1.0


@contextmanager
def reporting_holds(find: Callable[[], Iterable[str]], longest_seconds: float) -> Iterator[None]:
    """Asks `find` for the ids of held jobs, less and less often, and logs each one once."""
    done = threading.Event()

    def watch() -> None:
        seconds, said = FIRST_SECONDS, set[str]()
        while not done.wait(seconds):
            seconds = min(2 * seconds, longest_seconds)
            with suppress(Error, OSError, ValueError):
                for job_id in set(find()) - said:
                    said.add(job_id)
                    logging.getLogger("mayfly").warning(
                        "mayfly: job %s is waiting for approval", job_id)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
