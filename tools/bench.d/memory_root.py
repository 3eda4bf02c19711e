"""Moves the benchmark into a root file system in the rig's memory.

Even a cached file of the host's costs a request when it is opened, and a counted clock runs on
while the host answers. In the new root no such file can be reached, so no work can wait for one.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from contest import BenchError, Group

# What Mayfly, plain Python and the benchmark itself use. A group names what it needs beyond these.
PROGRAMS = ("/usr/bin/python3", "/bin/sh", "sh")
FILES = (sysconfig.get_path("stdlib"), f"/etc/python{sysconfig.get_python_version()}",
         "/usr/lib/locale/C.utf8", "/etc/ld.so.cache", "/etc/localtime", "/etc/nsswitch.conf",
         "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf")
KERNEL_FOLDERS = ("dev", "proc", "sys")

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_UNBINDABLE, MS_PRIVATE = 1 << 12, 1 << 14, 1 << 17, 1 << 18
MNT_DETACH = 2

libc = ctypes.CDLL(None, use_errno=True)


def follow(path: Path) -> Iterator[Path]:
    """Each symbolic link on the way to an absolute path, and then the real path."""
    here = Path("/")
    for index, part in enumerate(path.parts[1:], 2):
        here = here.parent if part == ".." else here / part
        if here.is_symlink():
            yield here
            yield from follow(here.parent.joinpath(here.readlink(), *path.parts[index:]))
            return
    yield here


def libraries(paths: list[Path]) -> list[Path]:
    """Those that the programs among `paths` load, and Python's modules in the folders."""
    programs = [path for path in paths if path.is_file() and os.access(path, os.X_OK)]
    modules = [str(module) for path in paths for module in (path, *path.glob("**/*.so"))
               if module.suffix == ".so"]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    # ldd would start several processes for each module, which is slow in the rig.
    tracing = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": ":".join(modules)}
    listing += subprocess.run([sys.executable], env=tracing, capture_output=True, text=True).stdout
    return [Path(name) for name in set(re.findall(r"\t(?:\S+ => )?(/.*) \(0x", listing))]


def needed_paths(build: Path, groups: Iterable[Group]) -> list[Path]:
    """What is absent is left out, so that a group reports it as it would in the host's root."""
    programs, files = set(PROGRAMS), set(FILES)
    for group in groups:
        programs.update(group.programs)
        files.update(group.files)
    search = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    paths = [Path(found).absolute() for name in programs
             if (found := shutil.which(name, path=search))]
    paths += [build / name for name in files]
    paths += [path for path in (*build.glob("bin/*"), *build.glob("lib/mayfly/*"))
              if not path.name.startswith("rig") and path.name != "images"]
    paths.append(build / "lib/mayfly/images/python")  # with the others, it would fill the memory
    paths = [path for path in paths if path.exists()]
    return paths + libraries(paths)


def copy_into(root: Path, paths: Iterable[Path]) -> None:
    """Times are kept, since Python compares them with those in its compiled files."""
    wanted = {each for path in paths for each in follow(path)}
    outermost = sorted(path.relative_to("/") for path in wanted if wanted.isdisjoint(path.parents))
    done = subprocess.run(["cp", "--recursive", "--no-dereference", "--parents",
                           "--preserve=mode,timestamps", *outermost, root],
                          cwd="/", capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(f"cannot copy files into the rig's memory: {done.stderr.strip()}")


def require(status: int, action: str) -> None:
    if status != 0:
        raise BenchError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: Path, flags: int, kind: bytes | None = None,
          options: bytes | None = None) -> None:
    require(libc.mount(os.fsencode(source), bytes(target), kind, flags, options), f"mount {target}")


def enter_mount_namespace() -> None:
    uid, gid = os.geteuid(), os.getegid()
    require(libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)), "create a mount namespace")
    if uid:
        for name, text in [("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"),
                           ("gid_map", f"{gid} {gid} 1")]:
            Path("/proc/self", name).write_text(text)
    mount("", Path("/"), MS_REC | MS_PRIVATE)


def keep_reachable(file: Path) -> Path:
    """Another name for a file, which still leads to the host after enter_memory_root."""
    return Path(f"/proc/self/fd/{os.open(file.parent, os.O_PATH)}", file.name)


def enter_memory_root(paths: Iterable[Path]) -> None:
    """The root then holds `paths` under their own names, the kernel's folders, and /tmp."""
    enter_mount_namespace()
    root = Path(tempfile.mkdtemp(prefix="mayfly-bench-", dir="/dev/shm"))
    mount("bench", root, 0, b"tmpfs", b"size=90%,mode=755")
    copy_into(root, paths)
    (root / "tmp").mkdir(exist_ok=True)
    (root / "tmp").chmod(0o1777)
    mount("", root, MS_UNBINDABLE)  # or the copy of /dev would hold the new root once more
    for name in KERNEL_FOLDERS:
        (root / name).mkdir(exist_ok=True)
        mount(f"/{name}", root / name, MS_BIND | MS_REC)
    mount("", root, MS_PRIVATE)
    os.chdir(root)
    require(libc.pivot_root(b".", b"."), "enter the new root")
    require(libc.umount2(b".", MNT_DETACH), "leave the host's root")
    os.chdir("/")
    root.rmdir()
