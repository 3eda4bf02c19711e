"""Debian packages: the host's apt chooses and fetches them, and the image's dpkg installs them."""

import os
import re
import shutil
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from commands import MORE, Outcome, Runner
from request import BuildError
from sandbox import GIVEN, HERE, SEARCH_PATH, Sandbox, step

# Packages use these without saying so: Debian's essential ones, and some that need their scripts to
# have run. A built-in image lacks them, or has only their files.
ASSUMED = """base-files base-passwd bash bsdutils ca-certificates coreutils dash debianutils
    diffutils dpkg findutils grep gzip hostname init-system-helpers libc-bin libpam-modules
    libpam-runtime login mawk mount ncurses-bin passwd perl-base sed sysvinit-utils tar tzdata
    usr-is-merged util-linux""".split()
NAME = re.compile(r"[a-z0-9][a-z0-9+.-]+(=[A-Za-z0-9.+:~-]+)?")
ACTION = re.compile(r"^(Inst|Conf) ([^\s:]+)\S* (\[)?", re.MULTILINE)
RELEASE = (HERE.parent / "release").read_text().strip()
HOST_LISTS = Path("/var/lib/apt/lists")
# The host's mirrors, proxy and keys, but none of its state, pins or hooks.
CONFIGURATION = """
#clear APT::Update::Pre-Invoke; #clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success; #clear APT::Architectures;
#clear APT::Default-Release; #clear Acquire::IndexTargets::deb::DEP-11;
Dir::State "@"; Dir::State::status "@/status"; Dir::State::lists "@/lists";
Dir::Cache "@"; Dir::Cache::archives "@/archives"; Dir::Log "@";
Dir::Cache::pkgcache "@/packages.bin"; Dir::Cache::srcpkgcache "";
Dir::Etc::SourceList "@/sources.list"; Dir::Etc::SourceParts "@/none";
Dir::Etc::Preferences "@/preferences"; Dir::Etc::PreferencesParts "@/none";
Acquire::Languages "none"; Acquire::Retries "2"; Acquire::GzipIndexes "true";
APT::Install-Recommends "false"; APT::Install-Suggests "false"; APT::Cmd::Pattern-Only "true";
APT::Get::ReInstall "true";
APT::Get::Remove "false"; APT::Get::Assume-Yes "true"; APT::Immediate-Configure "false";
Debug::NoLocking "true";
""".replace("; #", ";\n#")


class Action(NamedTuple):
    verb: str
    package: str
    is_upgrade: bool


class Apt:
    def __init__(self, folder: Path, runner: Runner) -> None:
        self.folder, self._runner = folder, runner
        for name in ("lists/partial", "archives/partial", "none"):
            (folder / name).mkdir(parents=True)
        (folder / "apt.conf").write_text(CONFIGURATION.replace("@", str(folder)))

    def run(self, *command: str | Path) -> Outcome:
        return self._runner.run(command, {**os.environ, "LC_ALL": "C", "PATH": SEARCH_PATH})

    def get(self, *arguments: str) -> Outcome:
        return self.run("apt-get", "-q", "-c", self.folder / "apt.conf", *arguments)

    def update(self) -> None:
        sources = self.run(HERE.parent / "debian", "sources")
        lines = re.findall(r"^deb .*\n", sources.output, re.MULTILINE)
        if not lines:
            raise BuildError(f"cannot find a mirror of Debian {RELEASE}: {sources.reason()}")
        (self.folder / "sources.list").write_text("".join(lines))
        # With the host's lists to start from, only those that have changed are fetched.
        for known in HOST_LISTS.glob(f"*_dists_{RELEASE}*"):
            with suppress(OSError):
                shutil.copy2(known, self.folder / "lists")
        outcome = self.get("update")
        if not outcome.ok or not any(self.folder.glob("lists/*_Packages*")):
            raise BuildError(f"cannot fetch Debian's lists: {outcome.reason(r'^[EW]: (.*)')}; "
                             "check that apt-get update works on this host")

    def plan(self, packages: list[str]) -> list[Action]:
        outcome = self.get("--simulate", "install", *packages)
        if outcome.ok:
            return [Action(verb, name, bool(old))
                    for verb, name, old in ACTION.findall(outcome.output)]
        if name := outcome.find(r"^E: Unable to locate package (.*)"):
            raise BuildError(f"Debian has no package '{name}'; find its name with apt-cache search")
        if name := outcome.find(r"^Package (\S+) is a virtual package provided by"):
            choices = re.findall(r"^  (\S+) ", outcome.output, re.MULTILINE)
            raise BuildError(f"'{name}' stands for several packages; choose one, such as "
                             + ", ".join(choices[:3]))
        if names := outcome.find(r"will be REMOVED:\n((?:  .*\n)+)"):
            raise BuildError(f"that conflicts with the base's {names}, which a build cannot remove")
        reason = outcome.reason(r"unmet dependencies:\n(.*)", r"^E: (.*)")
        raise BuildError(f"apt cannot install that: {reason}; {MORE}")

    def download(self, packages: list[str]) -> dict[str, Path]:
        outcome = self.get("--download-only", "install", *packages)
        if not outcome.ok:
            raise BuildError(f"cannot fetch the packages: {outcome.reason(r'^E: (.*)')}; "
                             "check that apt-get works on this host")
        debs = {path.name.partition("_")[0]: path for path in self.folder.glob("archives/*.deb")}
        for path in filter(os.path.isabs, packages):
            debs[self.run("dpkg-deb", "--field", path, "Package").output.strip()] = Path(path)
        return debs

    def unpack(self, *packages: str) -> Path:
        """Returns a folder with these packages' files, which are for the build, not the image."""
        folder = self.folder / "tools"
        folder.mkdir()
        outcome = self.run("sh", "-ec", 'cd "$0"; apt-get -q -c ../apt.conf download "$@"; '
                           'for deb in *.deb; do dpkg-deb --extract "$deb" .; done',
                           folder, *packages)
        if not outcome.ok:
            raise BuildError(f"cannot fetch {packages[0]}: {outcome.reason(r'^E: (.*)')}; "
                             "check that apt-get works on this host")
        return folder


def check_packages(packages: list[str]) -> list[str]:
    """Returns them as apt takes them: by name, or by absolute path."""
    for package in packages:
        if package.endswith(".deb") and not os.path.isfile(package):
            raise BuildError(f"--apt: there is no file '{package}'")
        if not package.endswith(".deb") and (not NAME.fullmatch(package) or package[-1] == "-"):
            raise BuildError(f"--apt: '{package}' is not a Debian package's name; "
                             "write names in lower case, with commas between them")
    return [os.path.abspath(each) if each.endswith(".deb") else each for each in packages]


def copy_status(base: str, sandbox: Sandbox, copy: Path) -> None:
    described = sandbox.with_host_tools(["head", "-c", "4096", "usr/lib/os-release"])
    if described.find(r'^VERSION_CODENAME="?(\w+)') == RELEASE:
        with copy.open("wb") as file:
            done = sandbox.with_host_tools(["head", "-c", "64M", "var/lib/dpkg/status"],
                                           stdout=file.fileno())
        if done.ok:
            return
    raise BuildError(f"--apt needs a base of Debian {RELEASE}, with its dpkg database, "
                     f"and '{base}' is not one; use --base python, or --pip")


def dpkg_actions(plan: list[Action]) -> list[str]:
    """apt's order, which has each package configured before those that need it to unpack."""
    actions = []
    for verb, group in groupby(plan, lambda action: action.verb):
        names = [action.package for action in group]
        words = [f"{GIVEN}/debs/{name}.deb" for name in names] if verb == "Inst" else names
        actions.append(" ".join(["--unpack" if verb == "Inst" else "--configure", *words]))
    return actions


def install(wanted: list[str], base: str, sandbox: Sandbox, runner: Runner,
            folder: Path) -> list[str]:
    """Returns the names of the wanted packages."""
    if not shutil.which("apt-get", path=SEARCH_PATH):
        raise BuildError("--apt needs a host with apt; build the image on one, or import it")
    apt = Apt(folder / "apt", runner)
    copy_status(base, sandbox, apt.folder / "status")
    forgotten = sandbox.with_host_tools(step("forget_unconfigured", *ASSUMED)).output.split()
    lacking = [name for name in ASSUMED if name in forgotten]

    runner.progress("fetching Debian packages")
    apt.update()
    plan = apt.plan(lacking + wanted)
    debs = apt.download(lacking + wanted)
    for name, path in debs.items():
        sandbox.give(path, f"debs/{name}.deb")
    if not sandbox.has_real_ids:
        # The host's fakeroot may need a newer glibc than the image has.
        sandbox.give_fakeroot(apt.unpack("fakeroot", "libfakeroot"), "image")

    runner.progress("installing Debian packages")
    # dpkg cannot install the tools that it runs on, so their files go in first.
    first = [f"{GIVEN}/debs/{action.package}.deb" for action in apt.plan(lacking)
             if action.verb == "Inst" and not action.is_upgrade]
    outcome = sandbox.with_host_tools(step("unpack_debs", *first))
    if outcome.ok:
        outcome = sandbox.in_image(step("install_debs", *dpkg_actions(plan)), {})
    if not outcome.ok:
        reason = outcome.reason(r"^dpkg: error processing \S+ \S+ \(--\w+\):\n(.*)")
        raise BuildError(f"cannot install the Debian packages: {reason}; {MORE}")
    return ([each.partition("=")[0] for each in wanted if not os.path.isabs(each)]
            + [name for name, path in debs.items() if str(path) in wanted])
