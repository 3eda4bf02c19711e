"""The steps of a build, in order."""

import errno
import json
import os
import signal
import sys
from pathlib import Path
from types import FrameType

import debian
import dockerfile
import npm
import python
from commands import Runner
from ids import Ids, choose_ids
from limits import limited
from request import BuildError, Request
from sandbox import Sandbox, step
from workplace import workplace


def check_sandbox(sandbox: Sandbox, folder: Path) -> None:
    outcome = sandbox.with_host_tools(["true"])
    if not outcome.ok:
        reason = outcome.reason(r"^bwrap: (.*)")
        cure = (f"set TMPDIR to a folder that all users can reach, unlike {folder.parent}"
                if str(folder) in reason else
                "allow unprivileged user namespaces (on Ubuntu, see 'AppArmor' in docs/install.md)")
        raise BuildError(f"cannot start the build's sandbox: {reason}; {cure}")


def unpack(request: Request, sandbox: Sandbox, folder: Path) -> None:
    with open(f"{request.base_folder}/rootfs.tar", "rb") as archive:
        outcome = sandbox.with_host_tools(step("unpack"), stdin=archive.fileno())
    if not outcome.ok:
        raise BuildError(f"cannot unpack '{request.base}' in {folder.parent} (TMPDIR): "
                         + outcome.reason(r"^tar: (.*)"))


def add_packages(request: Request, sandbox: Sandbox, runner: Runner, folder: Path) -> None:
    # Mistakes in the arguments show before the slow steps.
    debs = debian.check_packages(request.apt)
    pip = python.Pip(request, sandbox) if request.pip or request.requirements else None
    modules = npm.check_packages(request.npm, sandbox)
    runner.progress(f"unpacking {request.base}")
    unpack(request, sandbox, folder)
    named = debian.install(debs, request.base, sandbox, runner, folder) if debs else []
    if pip:
        python.install(pip, request, runner)
    if modules:
        npm.install(modules, request, sandbox, runner)
    if request.preload:
        python.check_preloads(request, sandbox, runner)
    runner.progress("packing the image")
    outcome = sandbox.with_host_tools(step("pack", *named), stdout=sys.stdout.fileno())
    if not outcome.ok:
        raise BuildError(f"cannot pack the image: {outcome.reason(r'^tar: (.*)')}")


def build(request: Request, folder: Path, ids: Ids) -> None:
    runner = Runner(request.verbose)
    try:
        sandbox = Sandbox(folder, ids, runner)
        check_sandbox(sandbox, folder)
        if request.dockerfile:
            dockerfile.build(request, sandbox, runner)
        else:
            add_packages(request, sandbox, runner, folder)
    except (BuildError, OSError) as error:
        if runner.last_ran_out_of_disk or getattr(error, "errno", 0) == errno.ENOSPC:
            raise BuildError(f"the disk of {folder.parent} is full: free some room, or set TMPDIR "
                             "to another folder") from error
        raise


def stop(number: int, _: FrameType | None) -> None:
    # A second signal must not cut the cleaning up short.
    for each in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> int:
    if len(sys.argv) != 2 or not sys.argv[1].startswith("{"):
        sys.exit("extend: this is a part of `mayfly image build`; use that")
    os.umask(0o022)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    request = Request(**json.loads(sys.argv[1]))
    ids = choose_ids(request)
    try:
        with workplace(ids) as folder, limited(request, folder, ids):
            build(request, folder, ids)
    except (BuildError, OSError) as error:
        os.write(request.reason_fd, str(error).encode(errors="replace"))
        return 1
    return 0
