"""The jail of a running monitor, as /proc shows it."""
import ctypes
import errno
import os
import re
import shutil
import signal
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.host import descendants, is_alive, process_status, read_proc, wait_until
from support.owner import HOST_FAILURE, Owner, cgroup_of, threads, wait_until_jailed
from support.paths import BIN, BUILD, LIB
from support.system_calls import NUMBERS, divert_next_call

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

MEMBER = 54321
CGROUPS = Path("/sys/fs/cgroup")
NAMESPACES = {"user": "user", "mount": "mnt", "network": "net", "IPC": "ipc", "UTS": "uts",
              "cgroup": "cgroup", "PID": "pid"}
# The guest waits for ever for a disk that is not there.
IDLE = "console=ttyS0 quiet root=/dev/vdz rootwait"


@pytest.fixture(scope="module")
def public():
    """Copies of the programs and the kernel that any user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for path in (BIN / "mayfly-vmm", BUILD / "tests/monitor-owner", LIB / "vmlinux"):
            os.chmod(shutil.copy(path, folder), 0o755)
        yield Path(folder)


def as_member():
    return {"user": MEMBER, "group": MEMBER, "extra_groups": [os.stat("/dev/kvm").st_gid]}


@pytest.fixture
def new_owner(public):
    owners = []

    def make(**options):
        owners.append(Owner(program=public / "monitor-owner", cwd="/", **options))
        owners[-1].configure(program=public / "mayfly-vmm", kernel=public / "vmlinux", cmdline=IDLE)
        return owners[-1]

    yield make
    for owner in owners:
        owner.process.communicate()


def layers_of(pid):
    """Which layers the process has, under the names that the probe gives them."""
    statuses = [process_status(tid) for tid in threads(pid)]
    cgroup = cgroup_of(pid)

    def limited(name):
        return cgroup != cgroup_of(os.getpid()) and "max" not in (cgroup / name).read_text()

    return {
        **{f"{name} namespace": os.readlink(f"/proc/{pid}/ns/{kind}")
           != os.readlink(f"/proc/self/ns/{kind}") for name, kind in NAMESPACES.items()},
        "unprivileged user": all("0" not in each["Uid"].split() + each["Gid"].split()
                                 for each in statuses),
        "empty root": os.listdir(f"/proc/{pid}/root") == os.listdir(f"/proc/{pid}/cwd") == [],
        "no capabilities": all(int(each[name], 16) == 0 for each in statuses
                               for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")),
        "no new privileges": all(each["NoNewPrivs"] == "1" for each in statuses),
        "seccomp": all(each["Seccomp"] == "2" for each in statuses),
        "resource limits": bool(re.search(r"core file size +0 +0 .*open files +2048 ",
                                          read_proc(pid, "limits"), re.DOTALL)),
        "cgroup memory limit": limited("memory.max"),
        "cgroup process limit": limited("pids.max"),
        "cgroup CPU limit": limited("cpu.max"),
    }


def layers_off(pid):
    return {name for name, on in layers_of(pid).items() if not on}


def start_as_probed(owner, **settings):
    """Starts a monitor, and checks that the probe had told the truth about it."""
    probed = owner.probe()
    pid = wait_until_jailed(owner.start(**settings))
    assert {name: word == "on" for name, word in probed.items()} == layers_of(pid)
    return pid


CGROUP_LAYERS = {"cgroup memory limit", "cgroup process limit", "cgroup CPU limit"}


@pytest.mark.parametrize("user", ["root", "member"])
def test_every_layer_is_on(new_owner, user, tmp_path):
    with open(tmp_path / "stray", "w") as stray:
        owner = new_owner(pass_fds=[stray.fileno()], env={"SECRET": "hunter2"},
                          **(as_member() if user == "member" else {}))
    pid = start_as_probed(owner, cpus=2)
    assert layers_off(pid) == (CGROUP_LAYERS if user == "member" else set())
    assert len(threads(pid)) == 3
    assert int(process_status(pid)["CapBnd"], 16) == 0
    assert read_proc(pid, "environ") == ""
    assert read_proc(pid, "comm") == "mayfly-vmm\n"
    assert os.getsid(pid) == pid
    assert re.fullmatch(r"\S+ / tmpfs ro,nosuid,nodev,noexec\S* 0 0\n", read_proc(pid, "mounts"))
    assert re.search(r"processes +128 +128 ", read_proc(pid, "limits"))
    assert not any(fd.readlink().name == "stray" for fd in Path(f"/proc/{pid}/fd").iterdir())
    # The files of a process that cannot be dumped or traced belong to root.
    assert os.stat(f"/proc/{pid}/mem").st_uid == 0


def test_roots_monitors_share_no_user_and_need_no_public_program(new_owner, public, tmp_path):
    tmp_path.chmod(0o700)
    program = shutil.copy(public / "mayfly-vmm", tmp_path)
    first, second = (process_status(wait_until_jailed(new_owner().start(program=program)))
                     for _ in range(2))
    assert first["Uid"] != second["Uid"]
    assert first["Groups"] == ""


def namespaces_of(pid):
    return {kind: os.readlink(f"/proc/{pid}/ns/{kind}") for kind in NAMESPACES.values()}


@pytest.mark.parametrize("user, clone3", [("root", True), ("member", True), ("root", False)])
def test_an_owners_monitors_share_only_an_empty_network_and_ipc_namespace(new_owner, user, clone3):
    owner = new_owner(preexec_fn=None if clone3 else forbid_clone3,
                      **(as_member() if user == "member" else {}))
    pids = [start_as_probed(owner, share=share) for share in (1, 1, 0, 1)]
    first, shared, unshared, last = map(namespaces_of, pids)
    assert {kind for kind in last if last[kind] == shared[kind]} == {"net", "ipc"}
    assert set(last.values()).isdisjoint([*first.values(), *unshared.values()])
    assert layers_off(pids[-1]) == (CGROUP_LAYERS if user == "member" else set())
    assert re.findall(r"(\w+):", read_proc(pids[-1], "net/dev")) == ["lo"]
    assert sorted(descendants(owner.process.pid)) == sorted(pids)
    owner.call("destroy")
    assert not process_status(pids[-1])


@pytest.mark.parametrize("user", ["root", "member"])
def test_a_monitors_memory_is_known_with_or_without_a_cgroup(new_owner, user):
    owner = new_owner(**(as_member() if user == "member" else {}))
    wait_until_jailed(owner.start())
    # The guest's kernel has been loaded by now.
    assert 1 << 20 < owner.call("memory")[0] < 256 << 20


def test_the_cgroup_fits_the_machine_and_goes_with_it(new_owner):
    owner = new_owner()
    pid = owner.start(cpus=2)
    cgroup = cgroup_of(pid)
    limits = [(cgroup / name).read_text() for name in ("memory.max", "cpu.max", "pids.max")]
    assert limits == [f"{(128 + 128 + 4) << 20}\n", "300000 100000\n", "66\n"]
    wait_until_jailed(pid)
    owner.call("destroy")
    assert not process_status(pid) and not cgroup.exists()


def test_a_monitor_over_its_memory_limit_is_killed_and_that_is_said(new_owner):
    owner = new_owner()
    cgroup = cgroup_of(wait_until_jailed(owner.start()))
    (cgroup / "memory.swap.max").write_text("0")
    (cgroup / "memory.max").write_text("1M")
    assert owner.ending() == (HOST_FAILURE, "the monitor was killed for lack of memory on the host")


def test_a_file_in_ram_raises_the_memory_limit(new_owner):
    owner = new_owner()
    limit = cgroup_of(owner.start()) / "memory.max"
    before = int(limit.read_text())
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as snapshot:
        assert owner.call("snapshot", snapshot.name) == (0, "")
    assert int(limit.read_text()) == before + shutil.disk_usage("/dev/shm").total


def test_a_member_uses_a_delegated_cgroup(new_owner):
    top = CGROUPS / f"delegated-{os.getpid()}"
    (top / "app").mkdir(parents=True)
    for name in ("", "cgroup.procs", "cgroup.subtree_control"):
        os.chown(top / name, MEMBER, MEMBER)
    owner = new_owner(**as_member())
    try:
        (top / "app/cgroup.procs").write_text(str(owner.process.pid))
        pid = start_as_probed(owner)
        assert layers_off(pid) == set()
        assert cgroup_of(pid).parent == top / "mayfly"
    finally:
        owner.call("destroy")
        (cgroup_of(os.getpid()) / "cgroup.procs").write_text(str(owner.process.pid))
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)


def test_a_host_without_namespaces_gets_the_rest_and_is_told(new_owner, public):
    """A process in a chroot may not make a user namespace, and so no other."""
    with tempfile.TemporaryDirectory() as root:
        owner = new_owner(through=[
            "unshare", "--mount", "sh", "-c", 'mount --rbind / "$0" && exec chroot "$0" "$@"', root,
            "setpriv", f"--reuid={MEMBER}", f"--regid={MEMBER}",
            f"--groups={os.stat('/dev/kvm').st_gid}"])
        probed = owner.probe()
        pid = wait_until_jailed(owner.start())
        off = {"empty root", *CGROUP_LAYERS, *(f"{name} namespace" for name in NAMESPACES)}
        assert {name for name, word in probed.items() if word != "on"} == off
        assert probed["network namespace"].startswith("the host refuses it")
        # Its owner's mount namespace is not the test's.
        assert layers_off(pid) == off - {"mount namespace"}
        owner.call("destroy")


def with_quota(kind, quota):
    """Runs a command as the only user of a user namespace, whose quotas are its own."""
    return ["unshare", "--map-root-user", "sh", "-c",
            f'echo {quota} > /proc/sys/user/max_{kind}_namespaces && exec "$0" "$@"']


@pytest.mark.parametrize("kind, layer", [("net", "network"), ("pid", "PID")])
def test_a_kind_of_namespace_that_is_turned_off_costs_no_other(new_owner, kind, layer):
    owner = new_owner(through=with_quota(kind, 0), **as_member())
    probed = {name for name, word in owner.probe().items() if word != "on"}
    off = {f"{layer} namespace", *CGROUP_LAYERS}
    assert layers_off(wait_until_jailed(owner.start())) == off
    # Within that namespace the owner is root, and has nobody else to become.
    assert probed == off | {"unprivileged user"}


def test_running_out_of_namespaces_never_weakens_the_jail(new_owner):
    owner = new_owner(through=[*with_quota("net", 1), "unshare", "--net"], **as_member())
    status, complaint = owner.call("start")
    assert status == -errno.ENOSPC and "/proc/sys/user" in complaint
    assert owner.probe()["network namespace"].startswith("out of namespaces")


def test_a_monitor_waits_for_a_namespace_that_is_being_freed(new_owner):
    holder = ["sh", "-c", 'unshare --net sleep infinity >/dev/null & exec "$0" "$@"']
    owner = new_owner(through=[*with_quota("net", 1), *holder], **as_member())
    pid = owner.process.pid
    sleeper, = wait_until(lambda: [each for each in descendants(pid)
                                   if read_proc(each, "comm") == "sleep\n"])
    pause = f"{NUMBERS['poll']} 0x0 0x0 "  # with no descriptors
    with ThreadPoolExecutor() as pool:
        started = pool.submit(owner.start)
        wait_until(lambda: started.done() or any(
            read_proc(tid, "syscall").startswith(pause) for tid in threads(pid)))
        os.kill(sleeper, signal.SIGKILL)
        assert "network namespace" not in layers_off(wait_until_jailed(started.result()))


def forbid_clone3():
    """Answers clone3 with ENOSYS, as the profiles of container engines do."""
    load_number, if_equal, answer, clone3 = 0x20, 0x15, 0x06, 435
    steps = [(load_number, 0, 0, 0), (if_equal, 0, 1, clone3),
             (answer, 0, 0, 0x50000 | errno.ENOSYS), (answer, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    set_seccomp, with_filter = 22, 2
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    assert ctypes.CDLL(None).prctl(set_seccomp, with_filter, program, 0, 0) == 0


def test_every_layer_is_on_without_clone3(new_owner):
    assert layers_off(start_as_probed(new_owner(preexec_fn=forbid_clone3))) == set()


@pytest.mark.parametrize("user", ["root", "member"])
def test_a_monitor_run_alone_confines_itself(public, user, tmp_path):
    with open(tmp_path / "stray", "w") as stray:
        monitor = subprocess.Popen(
            [public / "mayfly-vmm", "--kernel", public / "vmlinux", "--cmdline", IDLE,
             "--memory", "128M", "--console", "none"],
            stdin=stray, stdout=stray, pass_fds=[stray.fileno()], env={"SECRET": "hunter2"},
            cwd="/", **(as_member() if user == "member" else {}))
    try:
        pid = wait_until_jailed(monitor.pid)
        assert layers_off(pid) == {"PID namespace", *CGROUP_LAYERS}
        assert "hunter2" not in read_proc(pid, "environ")
        assert not any(fd.readlink().name == "stray" for fd in Path(f"/proc/{pid}/fd").iterdir())
    finally:
        monitor.kill()
        monitor.wait()


@pytest.mark.parametrize("thread, call", [(0, "openat"), (1, "socket"), (0, "shmget")],
                         ids=["main-openat", "vcpu-socket", "main-shmget"])
def test_a_forbidden_call_kills_the_monitor(new_owner, thread, call):
    owner = new_owner()
    pid = wait_until_jailed(owner.start())
    divert_next_call(threads(pid)[thread], call)
    assert owner.ending() == (HOST_FAILURE,
                              "the monitor was killed for a system call that its jail forbids")


def test_a_jailed_monitor_can_be_saved_and_resumed(new_owner, public, tmp_path):
    for name in ("image", "base"):
        (tmp_path / name).write_bytes(b"disk" * 4096)
    for name in ("overlay", "second-overlay"):
        (tmp_path / name).touch()
    owner = new_owner()
    owner.start(**{name: tmp_path / name for name in ("image", "base", "overlay")})
    assert owner.call("snapshot", tmp_path / "first") == (0, "")
    owner.call("destroy")
    with Owner() as heir:
        pid = heir.start(program=public / "mayfly-vmm", restore=tmp_path / "first",
                         image=tmp_path / "image", overlay=tmp_path / "second-overlay")
        assert heir.call("snapshot", tmp_path / "second") == (0, "")
        assert layers_off(pid) == set()


def test_a_monitor_survives_being_stopped_and_continued(new_owner, tmp_path):
    owner = new_owner()
    pid = wait_until_jailed(owner.start(cpus=2))
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: process_status(pid)["State"][0] == "T")
    os.kill(pid, signal.SIGCONT)
    assert owner.call("snapshot", tmp_path / "snapshot") == (0, "")


def test_ctrl_c_reaches_only_the_owner(new_owner):
    owner = new_owner(start_new_session=True,
                      preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    pid = wait_until_jailed(owner.start())
    assert os.getpgid(pid) != os.getpgid(owner.process.pid)
    os.killpg(owner.process.pid, signal.SIGINT)
    assert owner.call("ending", 200)[0] == -errno.ETIMEDOUT


@pytest.mark.parametrize("moment", ["at once", "running"])
def test_the_monitor_dies_with_its_owner_and_the_next_start_tidies_up(new_owner, moment):
    owner = new_owner()
    pid = owner.start()
    cgroup = cgroup_of(pid)
    if moment == "running":
        wait_until_jailed(pid)
    owner.process.kill()
    owner.process.wait()
    wait_until(lambda: not is_alive(pid))
    wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
    new_owner().start()
    assert not cgroup.exists()


def test_closing_the_socket_ends_the_monitor(new_owner):
    owner = new_owner(**as_member())
    pid = wait_until_jailed(owner.start())
    owner.call("hang-up")
    wait_until(lambda: not is_alive(pid))


def test_collection_takes_orphans_and_spares_the_owned(new_owner):
    living, killed, leaving = new_owner(), new_owner(), new_owner()
    spared, stopped, abandoned = living.start(), killed.start(), leaving.start()
    cgroups = [cgroup_of(pid) for pid in (spared, stopped, abandoned)]
    os.kill(stopped, signal.SIGSTOP)
    wait_until(lambda: process_status(stopped)["State"][0] == "T")
    killed.process.kill()
    killed.process.wait()
    leaving.call("abandon")
    assert living.call("collect")[0] == 2
    assert [cgroup.exists() for cgroup in cgroups] == [True, False, False]
    wait_until(lambda: not is_alive(stopped) and not is_alive(abandoned))
    assert is_alive(spared)


def test_threads_start_collect_and_destroy_at_once_without_a_leak(new_owner):
    owner = new_owner()
    pid = owner.process.pid
    before = os.listdir(f"/proc/{pid}/fd")
    assert owner.call("crowd")[0] == 20
    assert os.listdir(f"/proc/{pid}/fd") == before
    assert descendants(pid) == []
    assert list(CGROUPS.glob(f"mayfly/{pid}-*")) == []
