"""The steps of a build, in order."""

import json
import os
import signal
import sys
from pathlib import Path
from types import FrameType

import debian
import python
from commands import Runner, printable
from request import BuildError, Request
from sandbox import Sandbox, step
from workplace import workplace

# Tells the caller that the reason has been given.
EXIT_EXPLAINED = 125


def unpack(request: Request, sandbox: Sandbox, folder: Path) -> None:
    with open(request.base_tar, "rb") as archive:
        outcome = sandbox.with_host_tools(step("unpack"), stdin=archive.fileno())
    if reason := outcome.find(r"^bwrap: (.*)"):
        cure = (f"set TMPDIR to a folder that all users can reach, unlike {folder.parent}"
                if str(folder) in reason else
                "allow unprivileged user namespaces (on Ubuntu, see 'AppArmor' in docs/install.md)")
        raise BuildError(f"cannot start the build's sandbox: {reason}; {cure}")
    if not outcome.ok:
        raise BuildError(f"cannot unpack '{request.base}' in {folder.parent} (TMPDIR): "
                         + outcome.reason(r"^tar: (.*)"))


def build(request: Request, folder: Path) -> None:
    runner = Runner(request.verbose)
    sandbox = Sandbox(folder, runner)
    # Mistakes in the arguments show before the slow steps.
    packages = debian.check_packages(request.apt)
    pip = python.Pip(request, sandbox) if request.pip or request.requirements else None
    runner.progress(f"unpacking {request.base}")
    unpack(request, sandbox, folder)
    if packages:
        debian.install(packages, request.base, sandbox, runner, folder)
    if pip:
        python.install(pip, request, runner)
    if request.preload:
        python.check_preloads(request, sandbox, runner)
    runner.progress("packing the image")
    outcome = sandbox.with_host_tools(step("pack"), stdout=sys.stdout.fileno())
    if not outcome.ok:
        raise BuildError(f"cannot pack the image: {outcome.reason(r'^tar: (.*)')}")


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
    try:
        with workplace() as folder:
            build(Request(**json.loads(sys.argv[1])), folder)
    except (BuildError, OSError) as error:
        print(f"mayfly: {printable(str(error))}", file=sys.stderr)
        return EXIT_EXPLAINED
    return 0
