"""`--mount`: folders that the host shares."""
import os
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from support.command import complaint, python, shell
from support.host import descendants, read_proc, wait_until
from support.marks import needs_root, slow_in_rig
from support.paths import BUILD
from support.policies import await_held, rule, set_policy
from support.sandbox import create  # noqa: F401
from support.shapes import SMALL

every_level = pytest.mark.every_level
NOBODY = 65534


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data: é"
    folder.mkdir(mode=0o700)
    (folder / "note").write_text("hello\n")
    (folder / "note").chmod(0o600)
    (tmp_path / "secret").write_text("secret")
    return folder


@every_level
def test_the_callers_files_are_the_jobs_and_the_jobs_the_callers(mayfly, data, tmp_path, level):
    (tmp_path / "work").mkdir()
    result = mayfly.result(SMALL, "--mount", f"{data}:in", python(""))
    assert "absolute" in result.expect("invalid")["message"]
    mounts = ["--mount", f"{data}:/work/in", "--mount", "work:/work:rw"]
    result = mayfly.result(SMALL, mounts, python("""
import os, sqlite3
print(open("/work/in/note").read(), os.stat("/work/in/note").st_uid == os.getuid())
blob = os.urandom(3 << 20)
open("/work/blob", "wb").write(blob)
os.rename("/work/blob", "/work/moved")
assert open("/work/moved", "rb").read() == blob
with sqlite3.connect("/work/db") as database:
    database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(a); INSERT INTO t VALUES (1)")
"""))
    result.expect("ok", stdout="hello\n True\n", start="warm" if level == "microvm" else "cold")
    made = (tmp_path / "work/moved").stat()
    assert (made.st_size, made.st_uid, made.st_gid) == (3 << 20, os.geteuid(), os.getegid())


@every_level
def test_root_in_the_sandbox_gets_nothing_more(mayfly, data, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    (work / "link").symlink_to(tmp_path / "secret")
    attempts = ["mount -o remount,rw /in; echo x >/in/note", "rm /in/note", "cat /work/link",
                "cat /work/../secret", "cat /in/../secret", "ln /in/note /work/hard",
                "chmod u+s /work/file", "chmod g+s /work/file", "chown 7 /work/file",
                "mknod /work/device c 0 0", "mknod /work/null c 1 3",
                "python3 -c 'import os; os.open(\"/work/new\", os.O_CREAT, 0o6755)'",
                "python3 -c 'import os; os.setxattr(\"/work/file\", \"security.capability\", "
                "bytes([1, 0, 0, 2]) + bytes([255] * 16))'"]
    script = "touch /work/file\n" + "".join(f"({each}) 2>/dev/null\n" for each in attempts)
    done = mayfly.run(SMALL, "--user", "root", "--mount", f"{data}:/in",
                      "--mount", "work:/work:rw", shell(script + "echo tried"))
    assert (done.stdout, (data / "note").read_text()) == (b"tried\n", "hello\n")
    assert {"file", "link"} <= set(os.listdir(work)) <= {"file", "link", "new"}
    for path in work.iterdir():
        found = path.lstat()
        assert (found.st_uid, found.st_mode & (stat.S_ISUID | stat.S_ISGID)) == (os.geteuid(), 0)
        assert "security.capability" not in os.listxattr(path, follow_symlinks=False)


@every_level
def test_a_lasting_sandbox_sees_the_hosts_changes(create, data):  # noqa: F811
    box = create("--mount", f"{data}:/in")
    assert box.sh("cat /in/note") == "hello\n"
    (data / "note").write_text("changed\n")
    (data / "new").touch()
    wait_until(lambda: box.sh("cat /in/note; ls /in") == "changed\nnew\nnote\n")
    assert "new sandbox" in complaint(box.mayfly("exec", box.id, "--mount", ".:/x", "--", "true"))


@every_level
@slow_in_rig
def test_git_and_a_parallel_make_work(mayfly, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/Makefile").write_text("all: a b c d\n%:\n\techo $@ >$@\n")
    assert mayfly.output("--image", "dev", "--mount", "work:/work:rw", "--workdir", "/work", shell(
        "git init -q -b main && make -sj4 && git add . && "
        "git -c user.name=a -c user.email=a@a.test commit -qm all && git status --short")) == ""
    assert (tmp_path / "work/d").read_text() == "d\n"


@every_level
def test_a_read_only_root_keeps_its_mounts(mayfly, data):
    assert mayfly.output(SMALL, "--read-only", "--mount", f"{data}:/job/a/in",
                         "--", "cat", "a/in/note") == "hello\n"


@every_level
def test_a_planted_link_leads_no_mount_over_the_agent(mayfly, data, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/in").symlink_to("/tmp/.mayfly")
    mounts = ["--mount", "work:/work:rw", "--mount", f"{data}:/work/in"]
    assert "cannot mount on /work/in" in complaint(mayfly.run(SMALL, mounts, "--", "true"))


@needs_root
def test_a_member_of_the_kvm_group_can_share_a_folder(mayfly):
    with tempfile.TemporaryDirectory() as home:
        for name in ("build", "state", "work"):
            Path(home, name).mkdir()
        for path in (home, f"{home}/state", f"{home}/work"):
            os.chown(path, NOBODY, NOBODY)
        script = (f'mount --rbind {BUILD} {home}/build && shift && exec setpriv --reuid={NOBODY} '
                  f'--regid={NOBODY} --groups={os.stat("/dev/kvm").st_gid} '
                  f'{home}/build/bin/mayfly "$@"')
        mayfly.using(MAYFLY_HOME=f"{home}/state", XDG_CONFIG_HOME=home).result(
            SMALL, "--cold", "--mount", f"{home}/work:/work:rw", "--", "touch", "/work/a", cwd="/",
            through=["unshare", "--mount", "sh", "-c", script, "-"]).expect("ok")
        assert os.stat(f"{home}/work/a").st_uid == NOBODY


def test_a_sandbox_with_mounts_cannot_be_saved(mayfly, create, data):  # noqa: F811
    mount = ["--mount", f"{data}:/in"]
    box = create(mount)
    for words in (["snapshot", box.id, "a"], ["fork", box.id], ["pause", box.id],
                  ["create", "--on-idle", "pause", mount]):
        assert "--mount" in complaint(mayfly(words))
    assert box.sh("cat /in/note") == "hello\n"


@pytest.mark.parametrize("victim", ["virtiofsd", "mayfly-file-ser", "mayfly-vmm", "mayfly"])
def test_a_kill_fails_the_job_and_leaves_no_process(mayfly, data, victim):
    job = mayfly.popen("run", SMALL, "--mount", f"{data}:/in", shell("cat /in/note; sleep 1000"))
    assert job.stdout.readline() == b"hello\n"
    names = {pid: read_proc(pid, "comm").strip() for pid in [job.pid, *descendants(job.pid)]}
    os.kill(max(pid for pid, name in names.items() if name == victim), signal.SIGKILL)
    if victim in ("virtiofsd", "mayfly-file-ser"):
        assert (job.wait(), b"file server" in job.stderr.read()) == (125, True)
    wait_until(lambda: not any(read_proc(pid, "cmdline") for pid in names))


def test_the_file_server_sees_only_the_shared_folders_and_no_guest_memory(mayfly, data):
    job = mayfly.popen("run", SMALL, "--mount", f"{data}:/in", shell("cat /in/note; sleep 1000"))
    assert job.stdout.readline() == b"hello\n"
    server = max(pid for pid in descendants(job.pid) if read_proc(pid, "comm") == "virtiofsd\n")
    assert os.listdir(f"/proc/{server}/root") == ["0"]
    shared = {line.split(maxsplit=5)[5] for line in read_proc(server, "maps").splitlines()
              if line.split()[1].endswith("s")}
    assert shared == {"/memfd:mayfly-file-queue (deleted)"}


@every_level
def test_the_policy_and_an_approver_decide(mayfly, data, tmp_path):
    def verdict(mount):
        return mayfly.result(SMALL, "--mount", mount, "--", "true")["verdict"]

    (tmp_path / "data: éx").mkdir()
    set_policy(mayfly, tenants={"*": {"mounts": [f"{data}/"]}})
    assert [verdict(each) for each in (f"{data}:/in", f"{data}:/in:rw", f"{data}x:/in")] == [
        "ok", "denied", "denied"]
    set_policy(mayfly, rule("approve", when={"operation": ["run"]}))
    [held] = await_held(mayfly, mayfly.popen("run", "--mount", f"{data}:/in:rw", "--", "true"))
    assert ":/in:rw" in mayfly("approvals", held["id"]).stdout.decode()


@every_level
def test_what_cannot_be_shared_is_named(mayfly, data, tmp_path):
    (tmp_path / "alias").symlink_to(mayfly.home)
    for mount, words in [("/:/host", "expose"), ("alias:/in", "state"), ("/proc/1:/in", "kernel"),
                         (f"{mayfly.home.parent}:/in", "state"), (".:/in:rw", "settings"),
                         (f"{Path(mayfly.program).parent}:/in:rw", "programs"),
                         ("absent:/in", "absent"), ("secret:/in", "not a folder"),
                         (f"{data}:/job", "/job"), (f"{data}:/a/../job", "..")]:
        assert words in complaint(mayfly.run("--mount", mount, "--", "true")), mount
    (data / "inner").mkdir()
    (data / "policy.json").symlink_to(set_policy(mayfly))
    for more, words in [(["--mount", f"{data}/inner:/inner"], b"cannot be read-only"),
                        (["--mount", f"{data}/inner:/tmp:rw"], b"/tmp"),
                        (["--policy", data / "policy.json"], b"change the policy")]:
        assert words in mayfly.run("--mount", f"{data}:/in:rw", more, "--", "true").stderr
    cached = mayfly.using(MAYFLY_CACHE=data / "cache")
    assert "images" in complaint(cached.run("--mount", f"{data}:/in:rw", "--", "true"))
    job = b'{"command": "true", "mount": "/tmp:/in"}'
    assert "mount" in complaint(mayfly.run("--job", "-", input=job))


@every_level
def test_a_service_gives_its_mounts_to_jobs_and_sandboxes(serve, data, level):
    service = serve(SMALL, "--mount", f"{data}:/in", isolation=level)
    job = {"command": "cat /in/note"}
    path = "/v1/sandboxes/" + service.post("/v1/sandboxes", {}).json(201)["id"]
    results = [service.run(job), service.run(job), service.post(f"{path}/exec", job).json()]
    service.delete(path)
    assert [each["stdout"] for each in results] == ["hello\n"] * 3
