"""What mayfly-runtime costs under podman, beside the runtimes that it takes the place of."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from contest import Group, Measure, Skipped, Stage, Target
from qemu_microvm import VIRTIOFSD

ENGINE_HOST = Path(__file__).resolve().parents[2] / "tests/support/engine-host"
ENGINES = "tests/engines"
PARTS = ("bin/podman", "bin/conmon", "sbin/runc", "lib/podman/netavark", "lib/podman/aardvark-dns")
LARGE_FILES = 10_000


def enter_engine_host(stage: Stage) -> list[str]:
    """The words that run a command among the engines, until the group ends."""
    for name in ("/run", "/var/lib", "/var/cache", "/var/tmp"):
        Path(name).mkdir(parents=True, exist_ok=True)
    holder = stage.endings.enter_context(subprocess.Popen(
        [ENGINE_HOST, (stage.build / ENGINES).resolve(), "sh", "-c", 'echo "$PATH"; read -r _'],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    assert holder.stdout
    search = holder.stdout.readline().strip()
    spaces = f"/proc/{holder.pid}/ns"
    return ["nsenter", f"--mount={spaces}/mnt", f"--net={spaces}/net",
            f"--pid={spaces}/pid_for_children",
            "env", f"PATH={search}", f"HOME={stage.folder}"]


def contenders(stage: Stage) -> dict[str, Measure]:
    if os.geteuid() != 0:
        raise Skipped("it needs root")
    podman = [*enter_engine_host(stage), "podman"]
    root = stage.folder / "podman-root"
    (root / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin/true")
    for image, files in (("small", 0), ("large", LARGE_FILES)):
        for number in range(files):
            (root / str(number)).write_bytes(bytes(4096))
        stage.timed(*podman, "import", shutil.make_archive(str(root), "tar", root), image,
                    expect=b"")()

    def run(runtime: str | Path, *words: str) -> Measure:
        # Debian 12's runsc mistakes every network namespace of Linux 6.12 for the host's, and then
        # refuses to start its own network stack.
        flags = ["--runtime-flag=network=host"] if "runsc" in str(runtime) else []
        return stage.timed(*podman, "--runtime", runtime, *flags, "run", "--rm", *words, "true",
                           expect=b"")

    runtimes: dict[str, str | Path] = {"mayfly": stage.build / "bin/mayfly-runtime", "runc": "runc",
                                       "runsc": shutil.which("runsc") or "runsc"}
    return {**{name: run(runtime, "small") for name, runtime in runtimes.items()},
            **{f"{name}, no network": run(runtime, "--network=none", "small")
               for name, runtime in runtimes.items()},
            "mayfly, large root": run(runtimes["mayfly"], "--network=none", "large")}


GROUP = Group(
    "podman run --rm true, with each runtime", contenders,
    targets=(Target("mayfly", "runc", 1.5), Target("mayfly", "runsc", 1),
             Target("mayfly, no network", "runc, no network", 1.5),
             Target("mayfly, no network", "runsc, no network", 1),
             Target("mayfly, large root", "mayfly, no network", 1.1)),
    rounds=5,
    programs=("bash", "cat", "env", "ip", "iptables", "ip6tables", "mkdir", "mktemp", "mount",
              "stat", "nsenter", "rm",
              "runsc", "unshare", "/bin/busybox", *VIRTIOFSD),
    files=(str(ENGINE_HOST), *(f"{ENGINES}/usr/{part}" for part in PARTS), "/usr/share/containers",
           "/etc/containers", "/etc/protocols",
           f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/xtables"))
