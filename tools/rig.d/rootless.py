"""The user namespace in which virtiofsd runs for an ordinary user."""

import ctypes
import os
import pwd
import shutil
import struct
import subprocess
from contextlib import suppress

CLONE_NEWUSER = 0x10000000
PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE = 47, 2
CAPABILITY_VERSION_3 = 0x20080522

libc = ctypes.CDLL(None, use_errno=True)


def subordinate_gid() -> int | None:
    """The first of the group ids that /etc/subgid grants to this user."""
    names = [str(os.geteuid())]
    with suppress(KeyError):
        names.append(pwd.getpwuid(os.geteuid()).pw_name)
    with suppress(OSError, ValueError), open("/etc/subgid") as grants:
        for line in grants:
            name, _, numbers = line.partition(":")
            if name in names:
                return int(numbers.partition(":")[0])
    return None


def write_own(name: str, text: str) -> None:
    with open(f"/proc/self/{name}", "w") as file:
        file.write(text)


def enter_user_namespace() -> None:
    """Keeps our ids, and gains the capabilities that virtiofsd needs to confine itself."""
    uid, gid = os.geteuid(), os.getegid()
    mapper = None
    if os.getgroups():
        # virtiofsd drops its supplementary groups. That is allowed only where newgidmap, run from
        # outside the namespace, has mapped a subordinate id.
        spare = subordinate_gid()
        mapping = f"{os.getpid()} {gid} {gid} 1 {spare} {spare} 1"
        mapper = subprocess.Popen(["/bin/sh", "-c", f"read _ && exec newgidmap {mapping}"],
                                  stdin=subprocess.PIPE, env={"PATH": os.defpath})
    if libc.unshare(CLONE_NEWUSER) != 0:
        raise OSError(ctypes.get_errno(), "unshare")
    write_own("uid_map", f"{uid} {uid} 1")
    if mapper:
        mapper.communicate(b"\n")
        if mapper.returncode != 0:
            raise OSError("newgidmap failed")
    else:
        write_own("setgroups", "deny")
        write_own("gid_map", f"{gid} {gid} 1")

    # Only ambient capabilities survive exec, and only inheritable ones can become ambient.
    header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION_3, 0))
    libc.capset(header, struct.pack("6I", *[0xFFFFFFFF] * 3, 0, 0, 0))
    for capability in range(32):
        libc.prctl(PR_CAP_AMBIENT, *map(ctypes.c_ulong, (PR_CAP_AMBIENT_RAISE, capability, 0, 0)))


def has_apparmor_profile() -> bool:
    with open("/proc/self/attr/apparmor/current") as label:
        return label.read().startswith("mayfly-")


def explain_failure() -> str:
    """The likeliest reason why enter_user_namespace failed, with its cure."""
    with suppress(OSError), open("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") as limit:
        if limit.read() == "1\n" and not has_apparmor_profile():
            return "AppArmor restricts user namespaces here; see 'AppArmor' in docs/install.md"
    if os.getgroups() and not shutil.which("newgidmap", path=os.defpath):
        return "newgidmap is missing; install the package uidmap"
    if os.getgroups() and subordinate_gid() is None:
        return ("/etc/subgid has no line for you; "
                "ask root for 'usermod --add-subgids FIRST-LAST USER' with a free range")
    return "cannot create a user namespace; allow unprivileged user namespaces, or run as root"
