"""Folders as the tar archives that a service takes and gives."""

import os
import tarfile
import uuid
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO

from mayfly._result import Error

PIECE_BYTES = 1 << 20


def pack(folder: Path, file: IO[bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w") as archive:
        def admit(member: tarfile.TarInfo) -> tarfile.TarInfo:
            # Forgetting each inode makes a second name for it a file of its own.
            getattr(archive, "inodes").clear()
            return member

        archive.add(folder.resolve(), ".", filter=admit)


def save(pieces: Iterable[bytes], path: Path, mode: int) -> None:
    """Replaces the file whole or not at all. Of the guest's `mode`, only running counts."""
    draft = path.with_name(f".mayfly-{uuid.uuid4().hex}")
    opener = partial(os.open, mode=0o777 if mode & 0o100 else 0o666)
    try:
        with open(draft, "xb", opener=opener) as file:
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def unpack(file: IO[bytes], folder: Path) -> None:
    """The guest chose the names, so none may lead out of `folder`, even through a link there."""
    folder.mkdir(exist_ok=True)
    root = folder.resolve()
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            path = root / member.name
            if not path.resolve().is_relative_to(root):
                raise Error(f"{member.name!r} would lead out of {folder}")
            if member.isdir():
                path.mkdir(exist_ok=True)
            elif member.isfile() and (content := archive.extractfile(member)):
                save(iter(partial(content.read, PIECE_BYTES), b""), path, member.mode)
