"""Jobs in imported images."""
import stat
import tarfile
from subprocess import PIPE

import pytest

from support.command import complaint
from support.images import BUSYBOX, file, folder, imported, layout, symlink, tar, tricky_layers
from support.sandbox import create  # noqa: F401
from support.shapes import SMALL

pytestmark = pytest.mark.every_level


def test_the_settings_of_an_image_apply_as_in_docker(mayfly, tmp_path, level):
    report = 'echo "$GREETING $PWD $(/busybox id -u):$(/busybox id -g) $0"'
    imported(mayfly, layout(
        tmp_path / "oci", tar(BUSYBOX, folder("tools"), symlink("tools/echo", "/busybox")),
        Env=["GREETING=hi", "PATH=/tools"], WorkingDir="/not/there", User="7:8",
        Entrypoint=["/busybox", "sh", "-c", report], Cmd=["default"]), "settings")
    image = [SMALL, "--image", "settings"]
    assert mayfly.output(image) == "hi /not/there 7:8 default\n"
    assert mayfly.output(image, "-e", "GREETING=yo", "--workdir", "/tmp", "--", "mine") == (
        "yo /tmp 7:8 mine\n")
    read_only = [image, "--no-entrypoint", "--read-only"]
    if level == "gvisor":  # where --read-only binds the agent too
        assert "cannot create /not/there" in complaint(mayfly.run(read_only, "--", "echo", "x"))
        read_only += ["--workdir", "/tmp"]
    assert mayfly.output(read_only, "--", "echo", "x") == "x\n"
    mayfly.result(image, "--no-entrypoint", "--", "sh-is-absent").expect("failed", status=127)


def test_a_job_sees_the_true_tree_even_once_its_image_is_gone(mayfly, tmp_path, level):
    script = "/busybox id -u; pwd; read go; /busybox cat kept replaced survivor"
    source = layout(tmp_path / "oci", *tricky_layers(), tar(BUSYBOX),
                    Cmd=["./busybox", "sh", "-c", script])
    stored, image = imported(mayfly, source, "tree"), [SMALL, "--image", "tree"]
    if level in ("microvm", "dedicated"):  # the others map every owner to one
        with tarfile.open(stored / "rootfs.tar") as archive:
            members = [member for member in archive if member.name not in (".", "./run")
                       and not member.name.startswith("./run/")]
        seen = mayfly.output(image, "--workdir", "/", "--", "/busybox", "stat", "-c", "%f %u %g %Y",
                             [member.name for member in members])
        kinds = {tarfile.DIRTYPE: stat.S_IFDIR, tarfile.SYMTYPE: stat.S_IFLNK,
                 tarfile.FIFOTYPE: stat.S_IFIFO, tarfile.CHRTYPE: stat.S_IFCHR}
        assert seen.splitlines() == [
            f"{kinds.get(m.type, stat.S_IFREG) | m.mode:x} {m.uid} {m.gid} {m.mtime}"
            for m in members]

    job = mayfly.popen("run", image, stdin=PIPE)
    assert [job.stdout.readline(), job.stdout.readline()] == [b"0\n", b"/\n"]
    imported(mayfly, tar(file("other")), "tree")
    assert mayfly("image", "rm", "tree").returncode == 0
    assert stored.exists()
    assert job.communicate(b"\n") == (b"oldnewstays", b"")
    mayfly("gc")
    assert not stored.exists()


@pytest.mark.differs_at("container", "gvisor", reason="no job gains privileges")
def test_under_read_only_a_set_uid_program_gains_nothing(create):  # noqa: F811
    box = create()
    box.sh("cp /bin/dash way-up; chmod 4755 way-up", "-u", "root")
    attempt = "./way-up -p -c 'grep Uid /proc/$$/status' | cut -f3"
    assert (box.sh(attempt), box.sh(attempt, "--read-only")) == ("0\n", "1000\n")


def test_a_tenant_runs_a_shared_image(mayfly):
    assert mayfly("image", "import", "-", "common", "--shared", input=tar(BUSYBOX)).returncode == 0
    assert mayfly.output(SMALL, "--tenant", "acme", "--image", "common", "--", "/busybox", "echo",
                         "hi") == "hi\n"
