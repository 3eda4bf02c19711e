"""The image's files while they are being changed, and the sandboxes that may touch them.

Those files are hostile, links included, so the host never opens a path among them.
"""

import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from commands import Outcome, Runner, Word
from ids import Ids
from request import BuildError

HERE = Path(__file__).parent
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SETTINGS = {"PATH": SEARCH_PATH, "HOME": "/tmp", "LANG": "C.UTF-8"}
TRIPLET = f"{os.uname().machine}-linux-gnu"
FAKEROOT = {"faked": "usr/bin/faked-sysv",
            "libfakeroot.so": f"usr/lib/{TRIPLET}/libfakeroot/libfakeroot-sysv.so"}
# Each sandbox has a read-only folder of what the build hands in, and one for steps.sh's notes. They
# are in /dev because nothing there becomes a part of the image.
GIVEN, NOTES = "/dev/given", "/dev/notes"
MOUNT_POINTS = ("dev", "proc", "tmp")
CONFINEMENT = """--unshare-ipc --unshare-pid --unshare-uts --unshare-cgroup-try --hostname mayfly
    --new-session --die-with-parent --cap-drop ALL""".split()
ONE_ID = "--unshare-user --disable-userns --uid {0} --gid {0}"
# Under fakeroot, the first two are enough.
ROOT_RIGHTS = "DAC_OVERRIDE FOWNER CHOWN FSETID KILL SETGID SETUID".split()
PROXY_SETTINGS = "http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY".split()


def host_settings(*names: str) -> dict[str, str]:
    """Those of the host's variables that are set, and its proxy's."""
    return {name: os.environ[name] for name in (*names, *PROXY_SETTINGS) if name in os.environ}


def step(name: str, *arguments: str) -> list[str]:
    return ["bash", f"{GIVEN}/steps.sh", name, *arguments]


class Sandbox:
    def __init__(self, folder: Path, ids: Ids, runner: Runner) -> None:
        self._runner, self._ids = runner, ids
        self._folder = folder / "private"
        self._bwrap = shutil.which("bwrap", path=SEARCH_PATH) or ""
        self.has_real_ids = bool(ids.enter)
        if not self._bwrap:
            raise BuildError("bwrap is missing; install the package bubblewrap")
        if not self.has_real_ids and not all(Path("/", p).exists() for p in FAKEROOT.values()):
            raise BuildError("fakeroot is missing; install the package fakeroot")
        self._folder.mkdir(0o700)
        for name in ("", "root", "tmp", "notes", "etc", "given"):
            (self._folder / name).mkdir(exist_ok=True)
            if ids.user is not None:
                os.chown(self._folder / name, ids.user, ids.user)
        # The sandbox's other users need it too.
        (self._folder / "tmp").chmod(0o1777)
        if not self.has_real_ids:
            self.give_fakeroot(Path("/"), "host")
        self.give(HERE / "steps.sh", "steps.sh")

    def given(self, name: str) -> Path:
        """Where the host has GIVEN/name."""
        path = self._folder / "given" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def give(self, source: Path, name: str) -> Path:
        return shutil.copyfile(source, self.given(name))

    def give_file(self, option: str, name: str) -> str:
        """Hands in a file that the user has named, and returns its path in the sandbox."""
        if not os.path.isfile(name):
            raise BuildError(f"{option}: there is no file '{name}'")
        copy = f"{secrets.token_hex(4)}/{Path(name).name}"
        self.give(Path(name), copy)
        return f"{GIVEN}/{copy}"

    def give_fakeroot(self, root: Path, side: str) -> None:
        """Hands in the fakeroot below `root`, for the programs of the "host" or of the "image"."""
        for name, path in FAKEROOT.items():
            self.give(root / path, f"{side}/{name}").chmod(0o755)

    def _run(self, options: Sequence[Word], rights: Sequence[str], command: Sequence[str],
             variables: Mapping[str, str], stdin: int = subprocess.DEVNULL,
             stdout: int | None = None) -> Outcome:
        """With no `rights`, the command runs as a plain user."""
        if rights and self.has_real_ids:
            start, user = [*self._ids.enter, self._bwrap], None
        else:
            start = [self._bwrap, *ONE_ID.format(0 if rights else 1000).split()]
            user, rights = self._ids.user, rights[:2]
        added = [word for right in rights for word in ("--cap-add", f"CAP_{right}")]
        mounts: list[Word] = [
            "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm", "--proc", "/proc",
            "--bind", self._folder / "tmp", "/tmp", "--ro-bind", self._folder / "given", GIVEN,
            "--bind", self._folder / "notes", NOTES]
        return self._runner.run([*start, *CONFINEMENT, *added, *options, *mounts, "--", *command],
                                {**SETTINGS, **variables}, user, stdin, stdout)

    def _host_view(self) -> list[Word]:
        options: list[Word] = ["--ro-bind", "/usr", "/usr"]
        for name in ("/bin", "/sbin", "/lib", "/lib64"):
            options += ["--ro-bind-try", name, name]
        return [*options, "--bind", self._folder / "root", "/image", "--chdir", "/image"]

    def with_host_tools(self, command: Sequence[str], stdin: int = subprocess.DEVNULL,
                        stdout: int | None = None) -> Outcome:
        """Runs programs from the host's /usr on the image, and none of the image's own."""
        options = [*self._host_view(), "--unshare-net", "--bind", self._folder / "etc",
                   "/online-etc"]
        return self._run(options, [*ROOT_RIGHTS, "SETFCAP"], command, {}, stdin, stdout)

    def with_buildah(self, command: Sequence[str], online: bool = False,
                     stdout: int | None = None) -> Outcome:
        """The same, with the rights that buildah needs to confine a RUN further."""
        # bwrap's own first process has no rights, so a RUN could enter its root through /proc.
        options = [*self._host_view(), "--as-pid-1",
                   "--dir", "/sys", "--dir", "/run", "--dir", "/var/tmp",
                   "--ro-bind", self.given("etc"), "/etc", *([] if online else ["--unshare-net"])]
        rights = [*ROOT_RIGHTS, "SETFCAP", "SETPCAP", "NET_BIND_SERVICE", "SYS_ADMIN", "SYS_CHROOT"]
        return self._run(options, rights, command, host_settings() if online else {}, stdout=stdout)

    def in_image(self, command: Sequence[str], variables: Mapping[str, str],
                 online: Mapping[str, str] | None = None, as_user: bool = False) -> Outcome:
        """Runs the image's own programs, with no file of the host's but those given.

        `online` grants the network, and has the host's settings for it. Those may hold passwords,
        so they stay off the command line.
        """
        root = self._folder / "root"
        options: list[Word] = ["--chdir", "/", "--ro-bind" if as_user else "--bind", root, "/"]
        if online is None:
            options.append("--unshare-net")
        else:
            self._prepare_resolver()
            options += ["--bind", self._folder / "etc", "/etc"]
        # bwrap would follow a link here while it still has the host's files in view.
        for name in (*MOUNT_POINTS, "etc"):
            if (root / name).is_symlink():
                raise BuildError(f"/{name} in the image is a link; use a base where it is a folder")
        # The image's variables must not reach bwrap itself: they may include LD_PRELOAD.
        for name in variables.keys() - (online or {}).keys():
            options += ["--setenv", name, variables[name]]
        return self._run(options, [] if as_user else ROOT_RIGHTS, command, online or {})

    def give_resolver(self) -> None:
        for name in ("resolv.conf", "hosts"):
            if os.path.exists(f"/etc/{name}"):
                self.give(Path("/etc", name), f"etc/{name}")

    def _prepare_resolver(self) -> None:
        self.give_resolver()
        outcome = self.with_host_tools(step("copy_etc"))
        if not outcome.ok:
            raise BuildError(f"cannot set up name resolution: {outcome.reason()}")
