"""Python packages and preloads, by the image's own python3."""

import os
from pathlib import Path
from urllib.parse import unquote, urlparse

from commands import MORE, Outcome, Runner
from request import BuildError, Request
from sandbox import GIVEN, Sandbox, host_settings

ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip", ".tar", ".tar.bz2", ".tar.xz")
INDEX_SETTINGS = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")
NETWORK_SETTINGS = "PIP_TRUSTED_HOST PIP_PROXY PIP_RETRIES PIP_TIMEOUT PIP_DEFAULT_TIMEOUT".split()
INSTALL = """python3 -m pip install --no-input --no-cache-dir --disable-pip-version-check
    --no-warn-script-location""".split()
PIP_SETTINGS = {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_ROOT_USER_ACTION": "ignore"}
NOT_FOUND = r"No matching distribution found for (.*)"
NEEDS_INDEX = NOT_FOUND + r"|NewConnectionError|ResolutionImpossible"
# With these in its image, the agent starts no warm runner.
RULING_OUT = ("LD_PRELOAD", "PYTHONINSPECT", "PYTHONPATH")
IMPORT_ALL = """
import os, sys
if sys.version_info < (3, 10):
    sys.exit("the image's Python is older than 3.10")
for name in sys.argv[1:]:
    os.write(1, b"\\nimporting %s\\n" % name.encode())
    try:
        __import__(name)
    except BaseException as error:
        sys.exit("%s: %s" % (type(error).__name__, " ".join(str(error).split())[:300]))
os.write(1, b"\\nimported all\\n")
os._exit(0)
"""


def local_path(place: str) -> Path | None:
    if place.startswith("file:"):
        return Path(unquote(urlparse(place).path))
    return None if "://" in place else Path(place)


class Pip:
    """Knows pip's arguments, with the host's files among them copied into the sandbox."""

    def __init__(self, request: Request, sandbox: Sandbox) -> None:
        self._request, self._sandbox, self._given = request, sandbox, 0
        self._arguments: list[str] = []
        self.remote_links: list[str] = []
        for place in request.find_links:
            if (path := local_path(place)) and not path.is_dir():
                raise BuildError(f"--find-links: '{place}' is not a folder")
        for place in request.find_links + os.environ.get("PIP_FIND_LINKS", "").split():
            if not (path := local_path(place)):
                self.remote_links.append(f"--find-links={place}")
            elif files := [file for file in path.glob("*") if file.name.endswith(ARCHIVES)]:
                self._arguments.append(f"--find-links={self._give(path, files)}")
        for name in request.requirements:
            self._arguments += ["-r", sandbox.give_file("-r", name)]
        self._arguments.append("--")
        for package in request.pip:
            is_file = package.endswith(ARCHIVES) and local_path(package) == Path(package)
            self._arguments.append(sandbox.give_file("--pip", package) if is_file else package)

    def _give(self, folder: Path, files: list[Path]) -> str:
        self._given += 1
        for file in files:
            self._sandbox.give(file, f"pip{self._given}/{file.relative_to(folder)}")
        return f"{GIVEN}/pip{self._given}"

    def _index(self, url: str) -> str:
        if path := local_path(url):
            return "file://" + self._give(path, list(filter(Path.is_file, path.rglob("*"))))
        return url

    def install_offline(self) -> Outcome:
        return self._sandbox.in_image([*INSTALL, "--no-index", "--retries=0", *self._arguments],
                                      self._request.variables | PIP_SETTINGS)

    def install_online(self, use_index: bool) -> Outcome:
        settings = host_settings(*NETWORK_SETTINGS)
        for name in filter(os.environ.get, INDEX_SETTINGS):
            settings[name] = " ".join(map(self._index, os.environ[name].split()))
        if certificate := os.environ.get("PIP_CERT"):
            settings["PIP_CERT"] = self._sandbox.give_file("PIP_CERT", certificate)
        options = self.remote_links + ([] if use_index else ["--no-index"])
        # Installing a wheel runs none of its code, so no package gets to use the network.
        if not self._request.allow_source:
            options.append("--only-binary=:all:")
        return self._sandbox.in_image([*INSTALL, *options, *self._arguments],
                                      self._request.variables | PIP_SETTINGS, online=settings)


def explain(outcome: Outcome, request: Request, was_online: bool) -> str:
    if outcome.find(r"^bwrap: execvp python3|^\S+: No module named pip$"):
        return f"'{request.base}' has no pip; add --apt python3-pip, or use --base python"
    missing = outcome.find(NOT_FOUND)
    if missing and not was_online:
        return (f"pip finds no '{missing}' without an index; put it in a --find-links folder, "
                "or unset PIP_NO_INDEX")
    if missing and outcome.find(r"connection broken by|Could not fetch URL"):
        return f"pip cannot reach its index for '{missing}'; set PIP_INDEX_URL, or use --find-links"
    if missing and request.allow_source:
        return f"pip finds no '{missing}'; check its name and version"
    if missing:
        return (f"pip finds no wheel of '{missing}'; check its name and version, or add "
                "--allow-source if it comes only as source")
    if outcome.find(r"subprocess-exited-with-error"):
        cause = outcome.reason(r"^ *(\S.*)\n\s*\[end of output\]")
        return f"pip cannot build a package from its source: {cause}; {MORE}"
    return f"pip failed: {outcome.reason(r'^ERROR: (.*)')}; {MORE}"


def install(pip: Pip, request: Request, runner: Runner) -> None:
    runner.progress("installing Python packages")
    use_index = os.environ.get("PIP_NO_INDEX", "").lower() in ("", "0", "false", "no", "off")
    outcome = pip.install_offline()
    online = not outcome.ok and bool(outcome.find(NEEDS_INDEX) and (use_index or pip.remote_links))
    if online:
        runner.progress("fetching Python packages")
        outcome = pip.install_online(use_index)
    if not outcome.ok:
        raise BuildError(explain(outcome, request, online))


def check_preloads(request: Request, sandbox: Sandbox, runner: Runner) -> None:
    for name in RULING_OUT:
        if name in request.variables:
            raise BuildError(f"'{request.base}' sets {name}, which rules out preloading; "
                             "leave out --preload")
    runner.progress("trying the modules to preload")
    outcome = sandbox.in_image(["python3", "-c", IMPORT_ALL, *request.preload],
                               request.variables | {"HOME": "/tmp"}, as_user=True)
    if outcome.ok and outcome.find(r"^imported all$"):
        return
    if outcome.find(r"^bwrap: execvp python3"):
        raise BuildError(f"'{request.base}' has no python3 to preload into; add --apt python3")
    module = outcome.find(r"(?s:.*)^importing (\S+)$") or request.preload[0]
    raise BuildError(f"cannot preload '{module}': {outcome.reason()}; check its name, and add what "
                     "it needs with --apt or --pip")
