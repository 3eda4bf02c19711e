"""A small file system for a state folder, and ways to fill it."""
import ctypes
import errno
import os
import subprocess
from contextlib import contextmanager, suppress

import pytest

CLONE_NEWNS = 0x20000


def blocks_under(folder):
    """The bytes of disk that the files in the folder take."""
    return sum(file.lstat().st_blocks * 512 for file in folder.rglob("*"))


class Disk:
    def __init__(self, folder):
        self.folder = folder

    @property
    def free(self):
        space = os.statvfs(self.folder)
        return space.f_bavail * space.f_frsize

    def fill(self):
        """Takes the last byte, as another program would. Then it may be called again."""
        with open(self.folder / "filler", "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def empty(self):
        (self.folder / "filler").unlink()


@contextmanager
def small_disk(folder, size, trees):
    """Makes `folder` a tmpfs, in a mount namespace that this process stays in. Images are too large
    for it, so they are unpacked in `trees`."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        pytest.skip("this user cannot make a mount namespace")
    subprocess.run(["mount", "--make-rslave", "/"], check=True)
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "disk", folder],
                   check=True)
    try:
        trees.mkdir(exist_ok=True, mode=0o700)
        (folder / "trees").symlink_to(trees)
        yield Disk(folder)
    finally:
        for link in folder.glob("service/service.db-*"):
            with suppress(OSError):  # A service that was killed may have left its log in memory.
                link.readlink().unlink()
        subprocess.run(["umount", "--lazy", folder], check=True)
