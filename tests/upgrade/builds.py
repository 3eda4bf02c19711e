"""The builds under test: each release, as `make releases` leaves it, and today's."""
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from support.command import Mayfly
from support.paths import BUILD, ROOT
from support.service import Service

HERE = Path(__file__).parent
VERSIONS = [line.split()[0] for line in (HERE / "releases").read_text().splitlines()
            if line and not line.startswith("#")]


class Build(NamedTuple):
    source: Path
    prefix: Path

    def python(self, script, *arguments, environment=os.environ):
        """The stdout of a script in this folder, run with this build's Python package."""
        done = subprocess.run(
            [sys.executable, "-B", HERE / script, *arguments], capture_output=True, text=True,
            env={**environment, "PYTHONPATH": str(self.source / "tools/python")})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, prefix):
        """Replaces all that is in `prefix`. Programs are copied, since they find their parts
        from their own real path. Folders, which hold the large images, are linked."""
        shutil.rmtree(prefix, ignore_errors=True)
        for folder in ("bin", "lib/mayfly"):
            (prefix / folder).mkdir(parents=True)
            for part in (self.prefix / folder).iterdir():
                if part.is_dir():
                    (prefix / folder / part.name).symlink_to(part)
                else:
                    shutil.copy(part, prefix / folder)


TODAY = Build(ROOT, BUILD)


def find_release(version):
    source = (BUILD / "releases" / version).resolve()
    assert source.is_dir(), f"release {version} is not built: run `make releases`"
    return Build(source, source / "build")


@contextmanager
def command_of(prefix, folder, level):
    """The command under `prefix`, with its state and settings in `folder`. Its processes and
    lasting sandboxes end with the block."""
    environment = {name: value for name, value in os.environ.items()
                   if not name.startswith("MAYFLY_") or name in ("MAYFLY_CACHE", "MAYFLY_IN_RIG")}
    mayfly = Mayfly(environment, folder, [], prefix / "bin/mayfly").using(
        MAYFLY_HOME=folder / "home", XDG_CONFIG_HOME=folder / "config", MAYFLY_ISOLATION=level)
    try:
        yield mayfly
    finally:
        for process in mayfly.started:
            process.kill()
            process.wait()
        # By the keepers' ids, because after a break `mayfly rm` may not reach them.
        for record in mayfly.home.glob("sandboxes/*.json"):
            end_keeper(record)


def end_keeper(record):
    with record.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:  # so its keeper is alive, and still has that id
            os.kill(json.load(file)["keeper_pid"], signal.SIGTERM)


@contextmanager
def service_of(mayfly, *options):
    """A service on the command's state folder. It is killed with the block."""
    # The state folder's path can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        service = Service(mayfly, Path(folder), ["--ready", 0, "--host-memory", "64G", *options])
        try:
            yield service
        finally:
            service.kill()


def write_config(mayfly, name, content):
    path = mayfly.folder / "config/mayfly" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
