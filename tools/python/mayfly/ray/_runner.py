"""The far end of `mayfly batch --runner`. tools/mayfly/fronts/batch/runner.h has the protocol."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from mayfly.ray._placement import Need
from mayfly.ray._task import error_result

VERSION = 1

Submit = Callable[[bytes, Need, Callable[[bytes], None]], None]


def _reply(connection: socket.socket, result: bytes) -> None:
    # A batch that has been interrupted no longer listens.
    with connection, suppress(OSError):
        connection.sendall(result, socket.MSG_NOSIGNAL)


def _take(connection: socket.socket, submit: Submit) -> None:
    try:
        with connection.makefile("rb") as stream:
            header = json.loads(stream.readline())
            job = stream.read()
    except (OSError, ValueError):
        connection.close()
        return
    if header["version"] != VERSION:
        _reply(connection, error_result("the Python package is older than mayfly: upgrade it"))
    elif len(job) != header["size"]:
        connection.close()
    else:
        # An item of an array may span lines. In valid JSON these can only be white space.
        line = job.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"
        submit(line, Need(header["tenant"], header["dedicated"]), partial(_reply, connection))


def listen(path: str, submit: Submit, events: "SimpleQueue[Callable[[], None]]") -> None:
    """Puts a call on `events` for each job that the batch sends, from now on."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(socket.SOMAXCONN)

    def accept() -> None:
        # On a failure the listener closes, which stops the batch.
        with listener:
            while True:
                events.put(partial(_take, listener.accept()[0], submit))

    threading.Thread(target=accept, daemon=True).start()
