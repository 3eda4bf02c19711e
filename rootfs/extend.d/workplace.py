"""The temporary folder of one build."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ids import Ids

PREFIX = "mayfly-build."


def remove(folder: Path, ids: Ids) -> None:
    """These follow no link, and manage any depth."""
    for command in (["chmod", "-Rf", "u+rwx"], [*ids.as_owner, "rm", "-rf"], ["rm", "-rf"]):
        subprocess.run([*command, "--", folder], stderr=subprocess.DEVNULL, env={"PATH": "/bin"})


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield fd
    finally:
        os.close(fd)


def sweep(parent: str, ids: Ids) -> None:
    """Removes what killed builds left. An empty folder may be one that is about to be locked."""
    for folder in Path(parent).glob(PREFIX + "*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.geteuid() and os.listdir(folder):
                with locked(folder):
                    remove(folder, ids)


@contextmanager
def workplace(ids: Ids) -> Iterator[Path]:
    """It is not in the state folder, which neither apt's user nor the sandbox's can reach."""
    parent = os.path.abspath(os.environ.get("TMPDIR") or "/var/tmp")
    sweep(parent, ids)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    with locked(folder):
        try:
            folder.chmod(0o711)
            yield folder
        finally:
            remove(folder, ids)
