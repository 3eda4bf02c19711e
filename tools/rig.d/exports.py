"""The host's folders as the rig sees them, each served by a virtiofsd."""

import ctypes
import os
import resource
import socket
import struct
from typing import NamedTuple

from rootless import enter_user_namespace, libc

CLONE_NEWNS = 0x20000
AT_FDCWD = -100
AT_RECURSIVE = 0x8000
MOUNT_ATTR_RDONLY = 1
MS_PRIVATE = 1 << 18
SYS_MOUNT_SETATTR = 442


class Export(NamedTuple):
    tag: str
    path: str
    writable: bool
    stale_seconds: int  # how long the rig trusts a name or a modification time

    def command(self, listener: int) -> list[str]:
        # File contents stay in the rig's page cache until their modification time changes.
        options = "sandbox=chroot,cache=always,no_readdirplus,log_level=err"
        options += f",timeout={self.stale_seconds},{'flock' if self.writable else 'no_flock'}"
        source = self.path.replace("\\", "\\\\").replace(",", "\\,")
        return ["virtiofsd", f"--fd={listener}", "--rlimit-nofile=0",
                "-o", options, "-o", f"source={source}"]

    def prepare_server(self) -> None:
        """Runs in the server's process, before exec."""
        # The server holds a descriptor for each file that the rig knows.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        if os.geteuid() != 0:
            enter_user_namespace()
        # Where mount namespaces are forbidden, the rig's own read-only mount has to do.
        if not self.writable and libc.unshare(CLONE_NEWNS) == 0:
            change = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, MS_PRIVATE, 0)
            libc.syscall(SYS_MOUNT_SETATTR, AT_FDCWD, b"/", AT_RECURSIVE, change,
                         ctypes.c_size_t(len(change)))


def connected_listener() -> tuple[socket.socket, socket.socket]:
    """A listening socket with no file, and the one connection that its server will accept."""
    listener, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    listener.bind("")
    # Anyone can connect to an abstract name. The queue holds one, so if a stranger is first, our
    # connect fails before a server exists.
    listener.listen(0)
    client.setblocking(False)
    client.connect(listener.getsockname())
    client.setblocking(True)
    return listener, client


def plan_exports(current: str, shared: list[str]) -> list[Export]:
    """The root first, and each folder before those inside it. All paths are real paths."""
    # Asking the host about each name is slow, and the current folder often holds the programs.
    stale_seconds = {current: 1} | dict.fromkeys(shared, 0)
    exports = [Export("root", "/", "/" in stale_seconds, stale_seconds.pop("/", 86400))]
    for path, seconds in sorted(stale_seconds.items()):
        if not any(path.startswith(outer.path + "/") and outer.stale_seconds <= seconds
                   for outer in exports):
            exports.append(Export(f"writable{len(exports) - 1}", path, True, seconds))
    return exports
