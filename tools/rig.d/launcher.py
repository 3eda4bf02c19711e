"""Runs a command in a QEMU machine whose emulated CPU has hardware virtualization."""

import os
import re
import signal
import subprocess
import sys

from exports import plan_exports
from machine import BOARDS, Machine, RigError
from session import Session, Spec

USAGE = "usage: rig [--emulate] [--write DIR]... [--] COMMAND..."
HERE = os.path.dirname(os.path.realpath(__file__))
EXIT_RIG_FAILED, EXIT_CANNOT_RUN, EXIT_NOT_FOUND = 125, 126, 127
DEFAULT_LINUX = "6.12"
OWN_ARCH = os.uname().machine


def parse_arguments(arguments: list[str]) -> tuple[bool, list[str], list[str]]:
    """Returns whether --emulate was given, the folders given with --write, and the command."""
    emulate, folders = False, []
    while arguments and arguments[0].startswith("-"):
        option, *arguments = arguments
        if option == "--":
            break
        if option in ("-h", "--help"):
            print(f"{USAGE}\n{__doc__}")
            sys.exit(0)
        if option == "--emulate":
            emulate = True
        elif option.startswith("--write="):
            folders.append(option.removeprefix("--write="))
        elif option != "--write":
            raise RigError(f"unknown option '{option}'; {USAGE}")
        elif arguments:
            folders.append(arguments.pop(0))
    if not arguments:
        raise RigError(f"no command given; {USAGE}")
    for folder in folders:
        if not os.path.isdir(folder):
            raise RigError(f"--write: '{folder}' is not a folder; create it first")
    return emulate, folders, arguments


def kvm_works() -> bool:
    return subprocess.run([os.path.join(HERE, "kvm-works")]).returncode == 0


def caller_environment() -> dict[bytes, bytes]:
    # Python adds LC_CTYPE to os.environ in the C locale.
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    return {name: value for name, _, value in entries if name}


def run_directly(command: list[str]) -> int:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, caller_environment())
    except OSError as error:
        print(f"rig: cannot run '{command[0]}': {error.strerror}", file=sys.stderr)
        return EXIT_NOT_FOUND if isinstance(error, FileNotFoundError) else EXIT_CANNOT_RUN


def create_state_folder() -> str:
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    folder = os.environ.get("MAYFLY_HOME") or os.path.join(base, "mayfly")
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except OSError as error:
        raise RigError(f"cannot create the state folder '{folder}': {error.strerror}; "
                       "set MAYFLY_HOME to a folder that you can write") from None
    return folder


def memory_size() -> str:
    size = os.environ.get("MAYFLY_RIG_MEMORY") or "6G"
    match = re.fullmatch(r"([0-9]+)([MG])", size)
    if not match or int(match[1]) * (1024 if match[2] == "G" else 1) < 256:
        raise RigError(f"MAYFLY_RIG_MEMORY is '{size}'; give 256M or more, such as 512M or 4G")
    return size


def wants_counted_clock() -> bool:
    clock = os.environ.get("MAYFLY_RIG_CLOCK") or "real"
    if clock not in ("real", "counted"):
        raise RigError(f"MAYFLY_RIG_CLOCK is {clock!r}; give 'real' or 'counted'")
    return clock == "counted"


def linux_version() -> str:
    version = os.environ.get("MAYFLY_RIG_LINUX") or DEFAULT_LINUX
    if version not in ("6.1", "6.12"):
        raise RigError(f"MAYFLY_RIG_LINUX is {version!r}; give '6.1' or '6.12'")
    return version


def architecture() -> str:
    arch = os.environ.get("MAYFLY_RIG_ARCH") or OWN_ARCH
    if arch not in BOARDS:
        raise RigError(f"MAYFLY_RIG_ARCH is {arch!r}; give 'x86_64' or 'aarch64'")
    if arch not in (OWN_ARCH, "aarch64"):
        raise RigError(f"MAYFLY_RIG_ARCH is {arch!r}, and only an x86-64 host has that rig")
    return arch


def boot_files(linux: str) -> list[str]:
    """What the script `build` prints. Only a checkout has to run that."""
    builder = os.path.join(HERE, "build")
    if not os.path.exists(builder):
        if architecture() != OWN_ARCH:
            raise RigError(f"an installed rig is only for {OWN_ARCH}; unset MAYFLY_RIG_ARCH, or "
                           "use tools/rig in Mayfly's source")
        if linux != DEFAULT_LINUX:
            raise RigError(f"MAYFLY_RIG_LINUX is '{linux}', and an installed rig has only "
                           f"Linux {DEFAULT_LINUX}; use tools/rig in Mayfly's source")
        files = [os.path.join(HERE, name) for name in ("vmlinux", "initramfs", "qemu")]
        if not all(map(os.path.exists, files)):
            raise RigError("KVM is unusable here, and this Mayfly was built without the rig; "
                           "run 'tools/setup --rig && make rig' in its source")
        return files
    built = subprocess.run([builder, linux], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                           text=True)
    if built.returncode != 0:
        raise RigError("cannot build the rig's kernel and initramfs; run tools/setup --rig first")
    return built.stdout.splitlines()


def scratch_folders() -> list[str]:
    folders = [os.path.realpath("/tmp")]
    own = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
    if os.path.isdir(own) and own != "/" and not f"{own}/".startswith((f"{folders[0]}/", "/dev/")):
        folders.append(own)
    return folders


def run_emulated(folders: list[str], command: list[str], counted: bool, linux: str) -> int:
    memory, folder = memory_size(), os.getcwd()
    exports = plan_exports(folder, [os.path.realpath(path)
                                    for path in (create_state_folder(), *folders)])
    environment = caller_environment() | {b"MAYFLY_IN_RIG": b"1"}
    spec: Spec = [("folder", folder), ("readonly", int(not exports[0].writable)),
                  ("counted", int(counted))]
    spec += [("writable", export.path) for export in exports[1:]]
    spec += [("scratch", path) for path in scratch_folders()]
    spec += [("arg", argument) for argument in command]
    spec += [("env", b"%b=%b" % entry) for entry in environment.items()]

    kernel, initramfs, qemu, *programs = boot_files(linux)
    spec += [("programs", f"{os.path.realpath(root)}/usr") for root in programs]
    machine = Machine(qemu, architecture())
    try:
        machine.start(kernel, initramfs, memory, exports, counted)
        return Session(machine).run(spec)
    finally:
        machine.stop()
        if os.environ.get("MAYFLY_RIG_LOG"):
            print(machine.log(), file=sys.stderr)


def main() -> int:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        emulate, folders, command = parse_arguments(sys.argv[1:])
        counted, linux = wants_counted_clock(), linux_version()
        emulate |= architecture() != OWN_ARCH
        if os.environ.get("MAYFLY_IN_RIG") == "1" or (not emulate and kvm_works()):
            return run_directly(command)
        # A closed standard stream must not lend its number to one of our sockets.
        while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(fd)
        return run_emulated(folders, command, counted, linux)
    except (RigError, OSError) as error:
        print(f"rig: {error}", file=sys.stderr)
        return EXIT_RIG_FAILED
