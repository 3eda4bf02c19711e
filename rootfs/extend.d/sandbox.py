"""The image's files while they are being changed, and the two sandboxes that may touch them.

Those files are hostile, links included, so the host never opens a path among them.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from commands import Outcome, Runner, Word
from request import BuildError
from workplace import unprivileged_user

HERE = Path(__file__).parent
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SETTINGS = {"PATH": SEARCH_PATH, "HOME": "/tmp", "LANG": "C.UTF-8"}
FAKEROOT = {"faked": "usr/bin/faked-sysv",
            "libfakeroot.so": "usr/lib/x86_64-linux-gnu/libfakeroot/libfakeroot-sysv.so"}
# Both sandboxes have a read-only folder of what the build hands in, and one for steps.sh's notes.
GIVEN, NOTES = "/run/given", "/run/notes"
MOUNT_POINTS = ("dev", "proc", "run", "tmp")
CONFINEMENT = """--unshare-all --unshare-user --disable-userns --hostname mayfly --new-session
    --die-with-parent --cap-drop ALL""".split()
AS_ROOT = "--uid 0 --gid 0 --cap-add CAP_DAC_OVERRIDE --cap-add CAP_FOWNER".split()
AS_USER = "--uid 1000 --gid 1000".split()


def step(name: str, *arguments: str) -> list[str]:
    return ["bash", f"{GIVEN}/steps.sh", name, *arguments]


class Sandbox:
    def __init__(self, folder: Path, runner: Runner) -> None:
        self._runner, self._user = runner, unprivileged_user()
        self._folder = folder / "private"
        self._bwrap = shutil.which("bwrap", path=SEARCH_PATH) or ""
        if not self._bwrap:
            raise BuildError("bwrap is missing; install the package bubblewrap")
        if not all(Path("/", path).exists() for path in FAKEROOT.values()):
            raise BuildError("fakeroot is missing; install the package fakeroot")
        self._folder.mkdir(0o700)
        for name in ("", "root", "tmp", "notes", "etc", "given"):
            (self._folder / name).mkdir(exist_ok=True)
            if self._user is not None:
                os.chown(self._folder / name, self._user, self._user)
        self.give_fakeroot(Path("/"), "host")
        self.give(HERE / "steps.sh", "steps.sh")

    def give(self, source: Path, name: str) -> Path:
        """Copies a file of the host's to GIVEN/name, and returns where the host has the copy."""
        copy = self._folder / "given" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(source, copy)

    def give_fakeroot(self, root: Path, side: str) -> None:
        """Hands in the fakeroot below `root`, for the programs of the "host" or of the "image"."""
        for name, path in FAKEROOT.items():
            self.give(root / path, f"{side}/{name}").chmod(0o755)

    def _run(self, options: Sequence[Word], command: Sequence[str], variables: Mapping[str, str],
             stdin: int = subprocess.DEVNULL, stdout: int | None = None) -> Outcome:
        mounts: list[Word] = [
            "--dev", "/dev", "--proc", "/proc", "--bind", self._folder / "tmp", "/tmp",
            "--tmpfs", "/run", "--ro-bind", self._folder / "given", GIVEN,
            "--bind", self._folder / "notes", NOTES]
        return self._runner.run([self._bwrap, *CONFINEMENT, *options, *mounts, "--", *command],
                                {**SETTINGS, **variables}, self._user, stdin, stdout)

    def with_host_tools(self, command: Sequence[str], stdin: int = subprocess.DEVNULL,
                        stdout: int | None = None) -> Outcome:
        """Runs programs from the host's /usr on the image, and none of the image's own."""
        options: list[Word] = [*AS_ROOT, "--ro-bind", "/usr", "/usr"]
        for name in ("/bin", "/sbin", "/lib", "/lib64"):
            options += ["--ro-bind-try", name, name]
        options += ["--bind", self._folder / "root", "/image", "--chdir", "/image",
                    "--bind", self._folder / "etc", "/online-etc"]
        return self._run(options, command, {}, stdin, stdout)

    def in_image(self, command: Sequence[str], variables: Mapping[str, str],
                 online: Mapping[str, str] | None = None, as_user: bool = False) -> Outcome:
        """Runs the image's own programs, with no file of the host's but those given.

        `online` grants the network, and has the host's settings for it. Those may hold passwords,
        so they stay off the command line.
        """
        root = self._folder / "root"
        options: list[Word] = [*(AS_USER if as_user else AS_ROOT), "--chdir", "/",
                               "--ro-bind" if as_user else "--bind", root, "/"]
        if online is not None:
            self._prepare_resolver()
            options += ["--share-net", "--bind", self._folder / "etc", "/etc"]
        # bwrap would follow a link here while it still has the host's files in view.
        for name in (*MOUNT_POINTS, "etc"):
            if (root / name).is_symlink():
                raise BuildError(f"/{name} in the image is a link; use a base where it is a folder")
        # The image's variables must not reach bwrap itself: they may include LD_PRELOAD.
        for name in variables.keys() - (online or {}).keys():
            options += ["--setenv", name, variables[name]]
        return self._run(options, command, online or {})

    def _prepare_resolver(self) -> None:
        for name in ("resolv.conf", "hosts"):
            if os.path.exists(f"/etc/{name}"):
                self.give(Path("/etc", name), name)
        outcome = self.with_host_tools(step("copy_etc"))
        if not outcome.ok:
            raise BuildError(f"cannot set up name resolution for pip: {outcome.reason()}")
