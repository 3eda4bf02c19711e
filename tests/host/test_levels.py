"""What only the levels without a VM have. The shared suite runs at them with --isolation."""
import json
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

import pytest

from support.command import Result, complaint, python, shell
from support.host import descendants, is_alive, read_proc, wait_until
from support.images import entry, file, hardlink, imported, symlink, tar
from support.paths import BIN

NOBODY = 65534
SLEEPER = shell("setsid sleep 1000 & echo; sleep 1000")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")


@pytest.fixture(params=["container", "gvisor"])
def level(request):
    return request.param


@pytest.fixture
def at_level(mayfly, level):
    return mayfly.using(MAYFLY_ISOLATION=level)


def findings(mayfly, **options):
    return {each["name"]: each for each in json.loads(mayfly("doctor", "--json", **options).stdout)}


def cgroups_of(warden):
    # Unlike a glob, this overlooks those that go meanwhile.
    return [Path(folder) for folder, _, _ in os.walk("/sys/fs/cgroup")
            if Path(folder).match(f"mayfly-sandbox-*-{warden}")]


def start_sleeper(mayfly, *options):
    """Returns the running job, and its processes on the host. The first is the warden."""
    job = mayfly.popen("run", options, SLEEPER)
    job.stdout.readline()
    processes = descendants(job.pid)
    assert read_proc(processes[0], "comm") == "mayfly-warden\n"
    return job, processes


def test_a_job_sees_nothing_of_the_host_and_cannot_touch_the_agent(at_level, level, tmp_path):
    at_level.using(SECRET="hunter2").result(python(f"""
import os, socket
print(os.getuid(), "SECRET" in os.environ, os.path.exists("{tmp_path}"), os.listdir("/tmp"))
print([name for _, name in socket.if_nameindex()], socket.gethostname())
try:
    os.kill(os.getppid(), 0)
except PermissionError:
    print("apart")
""")).expect("ok", isolation=level, start="cold",
             stdout="1000 False False []\n['lo'] mayfly\n" + "apart\n" * has_many_ids(at_level))


def has_many_ids(mayfly):
    return mayfly.environment["MAYFLY_ISOLATION"] == "gvisor" or \
        findings(mayfly)["container: users"]["ok"]


def test_what_root_writes_is_forgotten(at_level):
    job = ["--user", "root", shell("test ! -e /etc/mark && touch /etc/mark && rm /etc/passwd")]
    assert at_level.output(job) + at_level.output(job) == ""


def test_compiled_modules_stay_valid(mayfly):
    assert mayfly.output("--isolation", "container", python("""
import json, os, struct
stamp, = struct.unpack("<8xI", open(json.__cached__, "rb").read(12))
print(stamp == int(os.stat(json.__file__).st_mtime))
""")) == "True\n"


def test_a_container_filters_calls_and_its_root_is_not_the_hosts(mayfly):
    lines = mayfly.output("--isolation", "container", "--user", "root", shell("""
        grep -E '^(Seccomp|NoNewPrivs):' /proc/self/status
        unshare -U true 2>/dev/null || echo refused
        test -w /proc/sys/kernel/panic || echo closed""")).split()
    assert lines == ["NoNewPrivs:", "1", "Seccomp:", "2", "refused", "closed"]


def test_a_containers_root_cannot_lift_its_limits(mayfly):
    if not findings(mayfly)["container: --memory"]["ok"]:
        pytest.skip("this user has no cgroups")
    mayfly.result("--isolation", "container", "--user", "root", "--memory", "32M", shell("""
        for limit in memory.memsw.limit_in_bytes memory.limit_in_bytes memory.max; do
            for each in $(find /sys/fs/cgroup -name $limit); do echo 1G > $each; done
        done
        dd if=/dev/zero of=/dev/null bs=100M count=1""")).expect("out_of_memory")


def busybox_image(*entries):
    return tar(file("bin/echo", Path("/bin/busybox").read_bytes(), mode=0o755), *entries)


def test_an_image_with_odd_files_runs(at_level, tmp_path):
    odd = at_level.using(MAYFLY_HOME=tmp_path / "home")
    imported(odd, busybox_image(
        entry("device", tarfile.CHRTYPE, devmajor=1, devminor=3), hardlink("twin", "device"),
        entry("etc/passwd", tarfile.FIFOTYPE), symlink("etc/group", "/dev/zero"),
        file("tmp/.mayfly/owners/a"), file("tmp/.mayfly/mayfly-init/a"),
        *(symlink(name, tmp_path) for name in ("proc", "dev", "sys", "job"))))
    assert odd.output("--image", "app", "--", "echo", "hi") == "hi\n"
    assert "no group" in complaint(odd.run("--image", "app", "--user", "1:staff", "--", "echo"))


def test_a_tree_is_its_tenants_own_and_goes_with_its_image(fresh_mayfly):
    def trees():
        return len(list((fresh_mayfly.home / "trees").iterdir()))

    def nobody_holds_a_tree():
        return all(subprocess.run(["flock", "-n", tree, "true"]).returncode == 0
                   for tree in (fresh_mayfly.home / "trees").iterdir())

    for tenant in ("a", "b"):
        imported(fresh_mayfly, busybox_image(), "app", "--tenant", tenant)
        fresh_mayfly.output("--isolation=container", "--tenant", tenant, "--image=app",
                            "--", "echo")
    wait_until(nobody_holds_a_tree)
    assert fresh_mayfly("gc").returncode == 0 and trees() == 2
    imported(fresh_mayfly, tar(file("replacement")), "app", "--tenant", "a")
    assert trees() == 1
    assert fresh_mayfly("image", "rm", "--tenant", "b", "app").returncode == 0 and trees() == 0


def test_killing_mayfly_at_any_moment_leaves_nothing(at_level):
    began = time.monotonic()
    job, processes = start_sleeper(at_level)
    start_up = min(time.monotonic() - began, 1)
    wardens = processes[:1]
    for step in range(5):
        job.kill()
        job = at_level.popen("run", SLEEPER)
        time.sleep(start_up * step / 5)
        started = descendants(job.pid)
        processes += started
        wardens += started[:1]
    job.kill()
    wait_until(lambda: not any(map(is_alive, processes)))
    assert not any(map(cgroups_of, wardens))


def test_a_killed_warden_is_an_error_and_gc_tidies_up(at_level):
    job, processes = start_sleeper(at_level, "--result", "result.json")
    assert at_level("gc").returncode == 0 and job.poll() is None
    os.kill(processes[0], signal.SIGKILL)
    status = job.wait()
    Result((at_level.folder / "result.json").read_text(), status).expect("error", status=125)
    wait_until(lambda: not any(map(is_alive, processes)))
    wait_until(lambda: at_level("gc").returncode == 0 and not cgroups_of(processes[0]))


def test_first_runs_at_once_share_one_tree_and_gc_removes_it_when_old(fresh_mayfly):
    jobs = [fresh_mayfly.popen("run", "--isolation", "container", "--", "true") for _ in range(3)]
    assert [job.communicate() for job in jobs] == [(b"", b"")] * 3
    [tree] = (fresh_mayfly.home / "trees").iterdir()
    assert fresh_mayfly("gc").returncode == 0 and tree.exists()
    os.utime(tree, (0, 0))
    wait_until(lambda: fresh_mayfly("gc").returncode == 0 and not tree.exists())
    assert list(tree.parent.iterdir()) == []


@pytest.mark.parametrize("level, package", [("container", "bubblewrap"), ("gvisor", "runsc")])
def test_a_missing_engine_gets_one_line_that_says_what_to_install(at_level, package):
    line = complaint(at_level.using(PATH="/nowhere").run("--", "true"))
    assert f"apt install {package}" in line


def test_doctor_says_that_a_container_is_for_trusted_code(mayfly):
    finding = findings(mayfly)["container"]
    assert finding["ok"] and "trusted code" in finding["detail"]


@pytest.mark.parametrize("version, ok", [
    ("0.0~20221219.0", False), (time.strftime("release-%Y%m%d.0"), True), ("unknown", False)])
def test_doctor_warns_of_an_old_runsc(mayfly, tmp_path, version, ok):
    (tmp_path / "runsc").write_text(f"#!/bin/sh\necho runsc version {version}\n")
    (tmp_path / "runsc").chmod(0o755)
    finding = findings(mayfly.using(PATH=f"{tmp_path}:/usr/bin"))["gvisor: release"]
    assert (finding["ok"], "unfit for hostile code" in finding["detail"]) == (ok, not ok)


@pytest.fixture(scope="module")
def plain_home():
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, NOBODY, NOBODY)
        yield Path(home)


def as_nobody(home, ranges):
    """A command prefix. In a private mount namespace, the user has these `ranges` of ids, and
    can reach the build folder wherever it is."""
    (home / "ranges").write_text(ranges)
    (home / "build").mkdir(exist_ok=True)
    script = f"""set -e
        mount --bind "$0/ranges" /etc/subuid
        mount --bind "$0/ranges" /etc/subgid
        mount --bind "$1" "$0/build"
        shift 2
        exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$0/build/bin/mayfly" "$@"
    """
    return ["unshare", "--mount", "sh", "-c", script, home, BIN.parent]


@needs_root
@pytest.mark.parametrize("ranges", ["", "nobody:1000000:65536\n"], ids=["one id", "a range"])
def test_a_plain_user_can_run_jobs(at_level, plain_home, ranges):
    plain = at_level.using(MAYFLY_HOME=plain_home, XDG_CONFIG_HOME=plain_home)
    plain.result("--pids", "5", python("""
import os, signal, sys
open(os.path.expanduser("~/mark"), "w")
open("out/copy", "w").write(sys.stdin.read())
count = 1
try:
    while os.fork() or signal.pause():
        count += 1
except BlockingIOError:
    print(os.getuid(), os.stat("main.py").st_uid, count)
"""), input=b"hi", through=as_nobody(plain_home, ranges), cwd="/").expect(
        "ok", stdout="1000 1000 5\n", files_base64={"copy": "aGk="})


@needs_root
@pytest.mark.parametrize("ranges", ["", "nobody:1000000:65536\n"], ids=["one id", "a range"])
def test_a_plain_user_can_share_a_folder(at_level, plain_home, ranges):
    plain = at_level.using(MAYFLY_HOME=plain_home / "state", XDG_CONFIG_HOME=plain_home)
    work, other = (Path(tempfile.mkdtemp(dir=plain_home)) for _ in range(2))
    for folder in (work, other):
        os.chown(folder, NOBODY, NOBODY)
    plain.result("--mount", f"{work}:/work:rw", "--mount", f"{other}:/other",
                 shell("stat -c %u /work; echo made | tee /work/a; ! touch /other/a"),
                 through=as_nobody(plain_home, ranges), cwd="/").expect("ok", stdout="1000\nmade\n")
    assert ((work / "a").stat().st_uid, (work / "a").read_text()) == (NOBODY, "made\n")


@needs_root
def test_a_limit_that_cannot_be_enforced_is_refused(at_level, level, plain_home):
    plain = at_level.using(MAYFLY_HOME=plain_home, XDG_CONFIG_HOME=plain_home)
    options = dict(through=as_nobody(plain_home, ""), cwd="/")
    found = findings(plain, **options)
    for option, value in ("--memory", "1G"), ("--cpus", "1"), ("--disk", "1G"):
        result = plain.result(option, value, "--", "true", **options)
        if found[f"{level}: {option}"]["ok"]:
            result.expect("ok")
        else:
            assert f"cannot enforce {option}" in result.expect("invalid", status=125)["message"]
