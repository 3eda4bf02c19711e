"""Who the build's programs are on the host."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from request import Request

NOBODY = 65534
UNASSIGNED_IDS = range(0x7F00_0000, 0x7FFD_0000)


@dataclass(frozen=True)
class Ids:
    # A prefix that runs a command as the root of a namespace with a range of ids. Where there is
    # none, the sandbox has one id, and fakeroot stands in for the others.
    enter: list[str]
    # Whom root becomes for the sandbox: even with no capability, root owns the host's devices.
    user: int | None

    @property
    def as_owner(self) -> list[str]:
        """A prefix for a command that must reach every file of the build."""
        return [] if os.geteuid() == 0 else self.enter or ["unshare", "--map-root-user"]


def unassigned_id() -> int:
    chosen = secrets.choice(UNASSIGNED_IDS)
    for line in Path("/proc/self/uid_map").read_text().splitlines():
        first, _, count = map(int, line.split())
        if first <= chosen < first + count:
            return chosen
    return NOBODY


def choose_ids(request: Request) -> Ids:
    is_root = os.geteuid() == 0
    if request.user_namespace < 0:
        return Ids([], unassigned_id() if is_root else None)
    namespace = f"/proc/{os.getpid()}/fd/{request.user_namespace}"
    return Ids(["nsenter", f"--user={namespace}", "--"], request.root_id if is_root else None)
