"""Debian's podman, Docker and containerd, in the namespaces of tests/support/engine-host."""
import shlex
import shutil
import subprocess
import tarfile

import pytest

from support.bundles import RUNTIME, make_root
from support.calls import PROGRAMS
from support.paths import BUILD, ROOT

ENGINES = BUILD / "tests/engines"
END = "-- end of the script --"


class EngineHost:
    """One shell, which runs each script in a new folder. The image is /run/box.tar."""

    def __init__(self, shell):
        self.shell = shell

    def __call__(self, script, **variables):
        """The script's stdout. If it fails, the test does."""
        words = ["env", *(f"{name}={value}" for name, value in variables.items()), "bash", "-c",
                 script]
        self.shell.stdin.write(f'(cd "$(mktemp -d)" && {shlex.join(words)}) '
                               '</dev/null 2>/run/stderr\n'
                               f'echo "{END}$?"; tail -n 20 /run/stderr; echo "{END}"\n')
        self.shell.stdin.flush()
        output, status = self.read_part()
        errors, _ = self.read_part()
        assert status == "0", output + errors
        self.errors = errors
        return output

    def read_part(self):
        text = ""
        for line in iter(self.shell.stdout.readline, ""):
            before, found, after = line.partition(END)
            text += before
            if found:
                return text, after.strip()
        pytest.fail(f"the engines' shell has ended: {text}")

    def compare(self, script, runtimes=("runc", RUNTIME)):
        """Runs the script with each as $RUNTIME, and returns the output, which must be the same."""
        theirs, ours = (self(script, RUNTIME=runtime) for runtime in runtimes)
        assert ours == theirs, self.errors
        return ours


@pytest.fixture(scope="module")
def engine_host(tmp_path_factory, shared_home):
    folder = tmp_path_factory.mktemp("engines")
    root = make_root(folder / "root")
    shutil.copy(PROGRAMS / "userfaultfd", root / "bin")
    with tarfile.open(folder / "box.tar", "w") as archive:
        archive.add(root, ".")
    # Engines pass HOME on to a runtime, and few other variables.
    (folder / ".local/state").mkdir(parents=True)
    (folder / ".local/state/mayfly").symlink_to(shared_home)
    command = [ROOT / "tests/support/engine-host", ENGINES.resolve(), "bash"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          env={"HOME": folder, "PATH": "/usr/bin:/bin"}) as shell:
        host = EngineHost(shell)
        host('cp "$HOME/box.tar" /run')
        yield host
        shell.kill()
