"""Gives each call to the kept interpreter its own standard streams."""
from __future__ import annotations

import contextlib
import fcntl
import os
import sys

try:
    import ctypes
    LIBC: ctypes.CDLL | None = ctypes.CDLL(None)
except (ImportError, OSError):
    LIBC = None

FIRST_PRIVATE_FD = 100  # clear of the numbers that programs pick for themselves


def set_aside(fd: int) -> int:
    return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_PRIVATE_FD)


def replace_stdin(fd: int) -> None:
    """Also forgets what Python and C have read ahead."""
    os.dup2(fd, 0)
    os.set_inheritable(0, True)
    if fd != 0:
        os.close(fd)
    sys.stdin = open(0, encoding=sys.getfilesystemencoding(), errors="surrogateescape",
                     newline="\n", closefd=False)
    setattr(sys, "__stdin__", sys.stdin)
    if LIBC:
        with contextlib.suppress(AttributeError, ValueError):
            stream = ctypes.c_void_p.in_dll(LIBC, "stdin")
            LIBC["__fpurge"](stream)
            LIBC.clearerr(stream)


def restore_output(name: str, fd: int, spare: int) -> None:
    """An earlier cell may have closed or redirected it."""
    os.dup2(spare, fd)
    stream = getattr(sys, name, None)
    with contextlib.suppress(ValueError):  # it was detached
        if stream is not None and not getattr(stream, "closed", False):
            return
    stream = open(fd, "w", buffering=1, errors="backslashreplace", closefd=False)
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()
    if LIBC:
        LIBC.fflush(None)
