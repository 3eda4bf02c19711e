"""OCI bundles, and mayfly-runtime called on them as an engine would."""
import json
import shutil
import subprocess

from support.command import Mayfly
from support.host import wait_until
from support.paths import BIN

RUNTIME = BIN / "mayfly-runtime"
CAPABILITIES = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_NET_RAW",
                "CAP_SETUID"]


def make_root(folder):
    """A root file system of Debian's static busybox."""
    for name in ("bin", "etc", "tmp"):
        (folder / name).mkdir(parents=True)
    (folder / "tmp").chmod(0o1777)
    (folder / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    shutil.copy("/bin/busybox", folder / "bin")
    for name in subprocess.check_output(["/bin/busybox", "--list"], text=True).split():
        if name != "busybox":
            (folder / "bin" / name).symlink_to("busybox")
    return folder


def bind(source, destination, *options):
    return {"type": "bind", "source": str(source), "destination": destination,
            "options": ["rbind", *options]}


def plain_config():
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "process": {"args": ["true"], "cwd": "/", "env": ["PATH=/bin"],
                    "user": {"uid": 0, "gid": 0},
                    "capabilities": dict.fromkeys(("bounding", "permitted", "effective"),
                                                  CAPABILITIES)},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                   {"destination": "/dev/pts", "type": "devpts", "source": "devpts"},
                   {"destination": "/sys", "type": "sysfs", "source": "sysfs"},
                   {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup"}],
        "linux": {"namespaces": [{"type": kind}
                                 for kind in ("pid", "ipc", "uts", "mount", "network")]},
    }


class Bundle:
    """A bundle in the test's folder, for the container `box`. Change `config` freely."""

    def __init__(self, mayfly):
        self.folder = mayfly.folder / "bundle"
        self.root = make_root(self.folder / "root")
        self.config = plain_config()
        self.command = Mayfly(mayfly.environment, self.folder, mayfly.started, RUNTIME)
        self.options = ["--root", mayfly.folder / "containers"]
        self.log = mayfly.folder / "container.log"

    def __call__(self, *arguments, **options):
        return self.command(self.options, arguments, **options)

    def write(self, script=None):
        if script is not None:
            self.config["process"]["args"] = ["sh", "-c", script]
        (self.folder / "config.json").write_text(json.dumps(self.config))

    def run(self, script=None, **options):
        self.write(script)
        return self("run", "box", **options)

    def say(self, *arguments):
        """The output of a command that must succeed."""
        done = self(*arguments)
        assert (done.returncode, done.stderr.decode()) == (0, "")
        return done.stdout.decode()

    def refusal(self, *arguments):
        """The one line with which a command fails, by default `run`."""
        done = self(*arguments) if arguments else self.run()
        text = done.stderr.decode()
        assert done.returncode == 1 and text.startswith("mayfly-runtime: ") and text.count(
            "\n") == 1, text
        return text

    def create(self, script):
        """Returns the stand-in's pid. The container's output goes to `log`."""
        self.write(script)
        with open(self.log, "ab") as log:
            done = self("create", "--pid-file", "pid", "box", stdout=log, stderr=log)
        assert done.returncode == 0, self.log.read_text()
        return int((self.folder / "pid").read_text())

    def start(self, script):
        """Returns the running `mayfly-runtime run`, once the script has printed a line."""
        self.write(script)
        process = self.command.popen(self.options, "run", "box")
        assert process.stdout.readline(), process.stderr.read()
        wait_until(lambda: self.state()["status"] == "running")
        return process

    def state(self):
        return json.loads(self.say("state", "box"))
