"""mayfly-runtime on real microVMs, with no engine. See docs/containers.md."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import policies
from support.bundles import Bundle, bind
from support.host import MACHINE, descendants, read_proc, wait_until
from support.marks import needs_root

pytestmark = needs_root
IDLE = "trap 'echo caught; exit 5' TERM; echo up; while :; do sleep 1 & wait; done"


@pytest.fixture
def bundle(mayfly):
    made = Bundle(mayfly)
    yield made
    made("delete", "--force", "box")


def test_the_specification_is_honoured(bundle, tmp_path):
    (tmp_path / "data").mkdir()
    os.chown(tmp_path / "data", 0, 30)
    (tmp_path / "data").chmod(0o770)
    (tmp_path / "file").write_text("bound\n")
    bundle.config["hostname"] = "name"
    bundle.config["root"]["readonly"] = True
    bundle.config["process"].update(
        user={"uid": 10, "gid": 20, "additionalGids": [30]}, env=["PATH=/bin", "A=é"], cwd="/new",
        noNewPrivileges=True, capabilities={"bounding": ["CAP_KILL"]},
        rlimits=[{"type": "RLIMIT_NOFILE", "soft": 77, "hard": 88},
                 {"type": "RLIMIT_MEMLOCK", "soft": 2**64 - 1, "hard": 2**64 - 1}])
    bundle.config["mounts"] += [{"destination": "/run", "type": "tmpfs", "source": "tmpfs"},
                                bind(tmp_path / "file", "/run/file", "ro"),
                                bind(tmp_path / "data", "/data")]
    older_abi = {"x86_64": "SCMP_ARCH_X86", "aarch64": "SCMP_ARCH_ARM"}[MACHINE]
    bundle.config["linux"].update(
        sysctl={"net.core.somaxconn": "99"}, maskedPaths=["/etc/passwd"],
        readonlyPaths=["/proc/sys"],
        resources={"pids": {"limit": 33}, "cpu": {"quota": 90000, "period": 100000}},
        seccomp={"defaultAction": "SCMP_ACT_ALLOW", "architectures": [older_abi],
                 "syscalls": [{"names": ["sync"], "action": "SCMP_ACT_KILL_PROCESS"}]})
    done = bundle.run("""
        echo $$ $(id -u) $(id -G) $A $HOME $PWD $(hostname) $(ulimit -n) $(ulimit -l) $(cat)
        echo $(grep -E 'CapBnd|NoNewPrivs' /proc/self/status) $(wc -c </etc/passwd)
        cat /run/file /proc/sys/net/core/somaxconn /sys/fs/cgroup/pids.max /sys/fs/cgroup/cpu.max
        grep -c ' /proc/sys proc ro' /proc/mounts; grep -l 0x0001 /sys/bus/virtio/devices/*/device
        echo made >/data/made; touch /tmp/x; sync; echo $?; exit 7""", input=b"input")
    assert done.stdout.decode().splitlines() == [
        "1 10 20 30 é / /new name 77 unlimited input", "CapBnd: 0000000000000020 NoNewPrivs: 1 0",
        "bound", "99", "33", "90000 100000", "1", str(128 + signal.SIGSYS)], done.stderr
    assert done.returncode == 7 and b"Read-only file system" in done.stderr
    made = (tmp_path / "data/made").stat()
    assert (made.st_uid, made.st_gid) == (10, 20)


def test_the_host_enforces_what_a_guests_root_could_lift(bundle, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "outside").mkdir()
    (bundle.root / "link").symlink_to(f"../../../../../../../..{tmp_path}/outside")
    bundle.config["process"]["capabilities"] = dict.fromkeys(
        ("bounding", "permitted", "effective"), ["CAP_SYS_ADMIN", "CAP_MKNOD", "CAP_DAC_OVERRIDE"])
    bundle.config["mounts"] += [bind(tmp_path / "data", "/link/data", "ro")]
    done = bundle.run("mount -o remount,bind,rw none /link/data && echo lifted; "
                      "touch /link/data/x; mknod /disk b 8 0")
    assert done.stdout == b"lifted\n", done.stderr
    assert os.listdir(tmp_path / "data") == os.listdir(tmp_path / "outside") == []
    assert not (bundle.root / "disk").exists()


def test_what_the_guest_hides_is_not_served_and_a_closed_stdout_ends_nothing(bundle, tmp_path):
    data = tmp_path / "data"
    for name in ("folder/secret", "null", "masked", "sealed/file"):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text("secret")
    bundle.config["mounts"] += [bind(data, "/data"), bind("/dev/null", "/data/null"),
                                {"destination": "/data/folder", "type": "tmpfs", "source": "tmpfs"}]
    bundle.config["linux"].update(maskedPaths=["/data/masked", "/missing"],
                                  readonlyPaths=["/data/sealed"])
    caller = bundle.start("trap '' PIPE; while echo up; do sleep 1; done; exit 4")
    pid = bundle.state()["pid"]
    served = Path(f"/proc/{pid}/root/data")
    assert os.listdir(served / "folder") == []
    assert (served / "null").is_char_device() and (served / "masked").is_char_device()
    assert not os.access(served / "sealed", os.W_OK) and not os.access(served / "folder", os.W_OK)
    assert len({read_proc(each, "cgroup") for each in descendants(pid)
                if name_of(each) != "mayfly-runtime"}) == 1
    caller.stdout.close()
    assert caller.wait() == 4


def test_a_container_goes_through_its_life_with_hooks_and_records(bundle, mayfly, tmp_path):
    hook = {"path": "/bin/sh",
            "args": ["sh", "-c", f"cat >>{tmp_path}/hooks; echo >>{tmp_path}/hooks"]}
    bundle.config["hooks"] = dict.fromkeys(("prestart", "createRuntime", "poststart", "poststop"),
                                           [hook])
    pid = bundle.create(IDLE)
    assert (bundle.state()["status"], bundle.state()["pid"], bundle.log.read_text()) == ("created",
                                                                                         pid, "")
    # This is where `podman cp` looks.
    assert sorted(os.listdir(f"/proc/{pid}/root")) == sorted(os.listdir(bundle.root))
    assert "exists already" in bundle.refusal("create", "box")
    assert "which is created" in bundle.refusal("exec", "box", "true")
    bundle.say("start", "box")
    assert json.loads(bundle.say("ps", "--format", "json", "box")) == [pid]
    assert "without --force" in bundle.refusal("delete", "box")

    done = bundle("exec", "-e", "A=b", "-u", "3:4", "--cwd", "/etc", "box", "sh", "-c",
                  "echo $A $(id -u) $PWD $(head -c2 /proc/1/cmdline) $(cat); exit 9", input=b"in")
    assert (done.returncode, done.stdout) == (9, b"b 3 /etc sh in\n")
    assert "not found in $PATH" in bundle.refusal("exec", "box", "missing")

    bundle.say("pause", "box")
    monitor, = (each for each in descendants(pid) if name_of(each) == "mayfly-vmm")
    assert bundle.state()["status"] == "paused" and "stopped" in Path(
        f"/proc/{monitor}/status").read_text()
    bundle.say("kill", "box")
    bundle.say("resume", "box")
    wait_until(lambda: bundle.state()["status"] == "stopped")
    assert bundle.log.read_text() == "up\ncaught\n"
    assert "container not running" in bundle.refusal("kill", "box")
    bundle.say("delete", "box")
    heard = [json.loads(line) for line in (tmp_path / "hooks").read_text().splitlines()]
    assert [(each["status"], each["pid"]) for each in heard] == [
        ("creating", pid), ("creating", pid), ("running", pid), ("stopped", 0)]
    records = [json.loads(line) for line in (mayfly.home / "audit.jsonl").read_text().splitlines()]
    ends = [(each["verdict"], each["exit_code"]) for each in records if each["event"] == "job"]
    assert ends[-3:] == [("failed", 9), ("invalid", None), ("failed", 5)]


def test_a_failing_hook_or_a_missing_command_fails_create(bundle):
    bundle.config["process"]["args"] = ["missing"]
    assert "not found in $PATH: no such file or directory" in bundle.refusal()
    bundle.config["hooks"] = {"prestart": [{"path": "/bin/sh",
                                            "args": ["sh", "-c", "echo why; false"]}]}
    assert "the prestart hook /bin/sh failed: why" in bundle.refusal()
    bundle.config["hooks"] = {"prestart": [{"path": "/bin/sleep", "args": ["sleep", "99"],
                                            "timeout": 1}]}
    assert "past its timeout" in bundle.refusal()
    assert os.listdir(bundle.options[1]) == []


def name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()


@pytest.mark.parametrize("victim, code", [("caller", -9), ("stand-in", 137), ("owner", 137),
                                          ("mayfly-vmm", 125), ("virtiofsd", 125), ("paused", 137)])
def test_whatever_is_killed_nothing_is_left(bundle, victim, code):
    cgroups = Path("/sys/fs/cgroup/mayfly")
    mounts = Path("/proc/self/mounts").read_text()
    caller = bundle.start(IDLE)
    stand_in = bundle.state()["pid"]
    family = [stand_in, *descendants(stand_in)]
    owner = int(Path(f"/proc/{stand_in}/task/{stand_in}/children").read_text())
    pids = {name_of(pid): pid for pid in family} | {"caller": caller.pid, "stand-in": stand_in,
                                                    "owner": owner}
    if victim == "paused":
        bundle.say("pause", "box")
        bundle.say("kill", "box", "KILL")
    else:
        os.kill(pids[victim], signal.SIGKILL)
    assert caller.wait() == code
    wait_until(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in family))
    if victim == "caller":
        bundle.say("delete", "box")
    assert list(cgroups.glob(f"{owner}-*")) == os.listdir(bundle.options[1]) == []
    assert Path("/proc/self/mounts").read_text() == mounts


@pytest.fixture
def networks():
    """Makes a network namespace. Each call of the result runs a script in it."""
    holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec sleep 999"],
                              stdout=subprocess.PIPE)
    holder.stdout.readline()
    yield lambda script: subprocess.check_output(
        ["nsenter", "-t", str(holder.pid), "--net", "sh", "-ec", f"PATH=$PATH:/usr/sbin; {script}"],
        text=True)
    holder.kill()
    holder.communicate()


def wire(pid):
    return f"""ip link add outer type veth peer name inner netns {pid}
        ip address add 10.9.0.1/24 dev outer; ip link set outer up
        nsenter -t {pid} --net sh -ec 'ip address add 10.9.0.2/24 dev inner
        ip link set inner mtu 1400 up
            ip route add default via 10.9.0.1'"""


def test_a_network_that_comes_after_create_becomes_the_guests(bundle, networks):
    (bundle.root / "tmp/large").write_bytes(os.urandom(1 << 20))
    networks(wire(bundle.create(
        "ip route; cat /sys/class/net/inner/mtu; httpd -p 8000 -h /tmp; echo up; sleep 999")))
    bundle.say("start", "box")
    wait_until(lambda: bundle.log.read_text().endswith("up\n"))
    assert bundle.log.read_text().split()[:5] == "default via 10.9.0.1 dev inner".split()
    assert "\n1400\n" in bundle.log.read_text()
    assert networks(
        f"curl -s --noproxy '*' http://10.9.0.2:8000/large | cmp - {bundle.root}/tmp/large") == ""


def test_a_policy_that_limits_the_network_refuses_the_engines(bundle, mayfly, networks):
    policies.set_policy(mayfly, tenants={"*": {"allow": ["example.com:443"]}})
    networks(wire(bundle.create("echo ran")))
    assert "the engine's network" in bundle.refusal("start", "box")
    assert bundle.log.read_text() == ""


def test_the_policy_bounds_a_container_and_judges_each_exec(bundle, mayfly):
    (bundle.folder / "hosts").touch()
    bundle.config["mounts"] += [bind("hosts", "/etc/hosts"), bind("/usr", "/usr", "ro")]
    policies.set_policy(mayfly, policies.rule("deny", "no-wget", match="wget"),
                        tenants={"*": {"mounts": ["/usr"], "max_pids": 40, "max_output": "1K"}})
    caller = bundle.start("echo up; until [ -e /go ]; do sleep 1; done; yes")
    assert 'the rule "no-wget"' in bundle.refusal("exec", "box", "wget")
    assert bundle.say("exec", "box", "sh", "-c", "cat /sys/fs/cgroup/pids.max") == "40\n"
    (bundle.root / "go").touch()
    assert b"wrote more than 1K" in caller.communicate()[1] and caller.returncode == 137
