"""The image store: tenants, replacing, removing, killed imports, and first use of a built-in."""
import fcntl
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from subprocess import PIPE

import pytest

from support.command import MIB, complaint
from support.host import OTHER_PLATFORM, PLATFORM, wait_until
from support.images import (BUSYBOX, contents, file, folder, imported, layout, listed, symlink, tar,
                            tricky_layers)
from support.marks import needs_root
from support.paths import BIN, LIB
from support.policies import rule, set_policy

ONE, TWO = tar(file("version", b"1")), tar(file("version", b"2"))
NOBODY = 65534


@pytest.fixture
def mayfly(mayfly, tmp_path):
    return mayfly.using(MAYFLY_HOME=tmp_path / "home")


def stored(mayfly):
    return sorted(mayfly.home.glob("images/**/*"))


def install(prefix):
    """A copy of the programs, with the recipes and no image."""
    for part in (BIN / "mayfly", LIB / "mayfly-image", *LIB.glob("rootfs/*")):
        copy = prefix / part.relative_to(BIN.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if part.is_dir() else shutil.copy)(part, copy)
    return prefix / "bin/mayfly"


@pytest.mark.parametrize("words", [[], ["import"], ["ls"], ["rm"]])
def test_help_has_an_example(mayfly, words):
    done = mayfly("image", words, "--help")
    assert done.returncode == 0 and b"mayfly image" in done.stdout.partition(b"Example")[2]


def test_an_image_is_listed_replaced_and_removed(mayfly):
    first = imported(mayfly, ONE)
    assert b"\napp " in mayfly("--emulate", "image", "ls").stdout
    second = imported(mayfly, TWO)
    assert contents(second) == {"version": b"2"} and not first.exists()
    assert {path.name for path in second.iterdir()} == {"image.json", "rootfs.erofs", "rootfs.tar"}
    assert mayfly("image", "rm", "app").returncode == 0
    assert list(mayfly.home.glob("images/*/*")) == []
    assert "no image 'app'" in complaint(mayfly("image", "rm", "app"))


def test_bad_and_built_in_names_are_refused(mayfly):
    assert "built-in" in complaint(mayfly("image", "import", "-", "node", input=ONE))
    assert "built-in" in complaint(mayfly("image", "rm", "python"))
    assert "letters" in complaint(mayfly("image", "import", "-", "../up", input=ONE))
    assert "PATH and a NAME" in complaint(mayfly("image", "import", "-"))


def test_a_tenant_sees_only_its_own_images(mayfly):
    def answers():
        return [complaint(mayfly(words, "--tenant", "rival", more)) for words, more in [
            (["image", "rm"], "app"), (["image", "rm"], "../acme/app"),
            ("run", ["--image", "app", "--", "true"]),
            ("run", ["--image", "../acme/app", "--", "true"])]]

    before = answers()
    image = imported(mayfly, ONE, "app", "--tenant", "acme")
    assert answers() == before and all("no image" in answer for answer in before)
    assert set(listed(mayfly, "--tenant", "rival")) == set(listed(mayfly)) >= {"python", "node"}
    imported(mayfly, TWO, "app", "--tenant", "rival")
    assert contents(image) == {"version": b"1"}


@pytest.mark.parametrize("cleaner", [["gc"], ["image", "import", "-", "failing"]])
def test_a_killed_import_leaves_the_earlier_image(mayfly, cleaner):
    image = imported(mayfly, ONE)
    before = stored(mayfly)
    importing = mayfly.popen("image", "import", "-", "app", stdin=PIPE)
    importing.stdin.write(tar(file("large", bytes(4 * MIB), mode=0o4755))[:3 * MIB])
    wait_until(lambda: list(mayfly.home.glob("images/*/*/work/*/*")))
    during = stored(mayfly)
    mayfly(cleaner)
    assert stored(mayfly) == during
    assert not any(path.stat().st_mode & 0o6000 for path in during)
    importing.kill()
    importing.wait()
    assert listed(mayfly)["app"]["folder"] == str(image)
    mayfly(cleaner)
    assert stored(mayfly) == before


def test_imports_at_once_leave_one_whole_image(mayfly, tmp_path):
    (tmp_path / "one.tar").write_bytes(ONE)
    racers = [mayfly.popen("image", "import", "one.tar", "app") for _ in range(4)]
    assert [racer.wait() for racer in racers] == [0] * 4
    assert len(list(mayfly.home.glob("images/default/*"))) == 2
    assert contents(Path(listed(mayfly)["app"]["folder"])) == {"version": b"1"}


def test_a_held_image_outlasts_its_name(mayfly):
    image = imported(mayfly, ONE)
    with open(image / "image.json") as hold:
        fcntl.flock(hold, fcntl.LOCK_SH)
        assert mayfly("image", "rm", "app").returncode == mayfly("gc").returncode == 0
        assert contents(image) == {"version": b"1"} and "app" not in listed(mayfly)
    mayfly("gc")
    assert not image.exists()


def test_an_image_from_a_later_release_is_named_as_such(mayfly):
    (imported(mayfly, ONE) / "image.json").write_text('{"version": 99}')
    assert "later release" in complaint(mayfly.run("--image", "app", "--", "true"))
    assert listed(mayfly)["app"]["state"] == "unreadable"
    assert mayfly("image", "rm", "app").returncode == 0


@needs_root
def test_a_plain_user_gets_the_same_image_as_root(mayfly):
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        os.chown(place, NOBODY, NOBODY)
        source = layout(place / "oci", *tricky_layers())
        subprocess.run([install(place), "image", "import", source, "app"], check=True, user=NOBODY,
                       group=NOBODY, env={"HOME": name, "PATH": "/usr/bin"}, cwd=place)
        theirs, ours = place / ".local/state/mayfly/images/default/app", imported(mayfly, source)
        for part in ("rootfs.tar", "rootfs.erofs", "image.json"):
            assert (theirs / part).read_bytes() == (ours / part).read_bytes()


def test_a_built_in_image_is_built_once_on_first_use(mayfly, tmp_path):
    program, sample = install(tmp_path / "prefix"), imported(mayfly, ONE)
    (tmp_path / "prefix/lib/mayfly/rootfs/build").write_text(
        f'#!/bin/sh\necho "$1" >>{tmp_path}/builds && cp {sample}/* "$2"\n')

    def start(home):
        environment = mayfly.using(MAYFLY_HOME=home, MAYFLY_CACHE=tmp_path / "cache").environment
        return subprocess.Popen([program, "run", "--image", "node"], env=environment,
                                stdout=PIPE, stderr=PIPE, cwd=tmp_path)

    first = [process.communicate() for process in (start("a"), start("b"))]
    assert (tmp_path / "builds").read_text() == "node\n"
    assert all(out == b"" and b"nothing to run" in said for out, said in first)
    assert any(b"first use" in said for _, said in first)
    later = start("c").communicate()[1]
    assert b"nothing to run" in later and later.count(b"\n") == 1


@pytest.mark.parametrize("ending, verdict", [("exit 1", "error"), ("sleep 600", "cancelled")])
def test_a_first_use_that_fails_or_is_stopped_keeps_no_image(mayfly, tmp_path, ending, verdict):
    program = install(tmp_path / "prefix")
    (tmp_path / "prefix/lib/mayfly/rootfs/build").write_text(
        f'#!/bin/sh\ntouch "$2/part" {tmp_path}/begun; {ending}\n')
    job = subprocess.Popen([program, "run", "--json", "--image", "node"], stdout=PIPE,
                           env=mayfly.using(MAYFLY_CACHE=tmp_path / "cache").environment)
    wait_until((tmp_path / "begun").exists)
    if verdict == "cancelled":
        job.terminate()
    assert json.loads(job.communicate()[0])["verdict"] == verdict
    assert {path.suffix for path in (tmp_path / "cache").iterdir()} == {".lock", ".log"}


def test_every_tenant_has_a_shared_image_and_none_can_change_it(mayfly):
    def version(tenant):
        return contents(Path(listed(mayfly, "--tenant", tenant)["app"]["folder"]))["version"]

    assert mayfly("image", "import", "-", "app", "--shared", input=ONE).returncode == 0
    assert "--shared" in complaint(mayfly("image", "rm", "app", "--tenant", "acme"))
    imported(mayfly, TWO, "app", "--tenant", "acme")
    assert (version("acme"), version("rival")) == (b"2", b"1")
    assert mayfly("image", "rm", "app", "--tenant", "acme").returncode == 0
    assert version("acme") == b"1" and b"shared" in mayfly("image", "ls").stdout
    for words in ["--tenant", "_shared"], ["--tenant", "acme", "--shared"]:
        assert "--tenant" in complaint(mayfly("image", "rm", "app", words))
    assert mayfly("image", "rm", "app", "--shared").returncode == 0
    assert "the tenant 'acme', the shared ones and the built-in" in complaint(
        mayfly.run("--tenant", "acme", "--image", "app", "--", "true"))


def test_a_users_image_wins_over_a_later_built_in_one(mayfly):
    imported(mayfly, ONE, "go")
    assert not listed(mayfly)["go"]["builtin"] and listed(mayfly, "--tenant", "a")["go"]["builtin"]
    assert mayfly("image", "rm", "go").returncode == 0
    assert "built-in" in complaint(mayfly("image", "rm", "go"))


def test_a_default_image_is_searched_along_a_long_path_but_not_without_end(mayfly):
    imported(mayfly, tar(file("tools/busybox", BUSYBOX[1], mode=0o755), file("own", b"own"),
                         symlink("tools/sh", "busybox"), symlink("link", "."), folder("empty")))

    def result(path):
        job = {"lang": "sh", "code": "read a </own; echo $a", "env": {"PATH": path}}
        return json.loads(mayfly("batch", "--isolation", "container", "--image", "app", "-",
                                 input=json.dumps(job).encode()).stdout)

    assert result("/link:" * 50 + "/tools")["stdout"] == "own\n"
    # The search gives up, so the job stays in the image, which has no /bin/sh.
    assert result("/empty:" * 10000 + "/bin")["exit_code"] == 127


def test_an_image_that_cannot_be_searched_for_sudo_counts_as_having_it(mayfly, tmp_path):
    image = imported(mayfly, layout(tmp_path / "oci", tar(BUSYBOX), User="1000:1000"))
    (image / "rootfs.erofs").unlink()
    set_policy(mayfly, rule("deny", "no-root", when={"root": True}))
    done = mayfly("run", "--isolation", "container", "--image", "app", "--", "/busybox", "true")
    assert b"no-root" in done.stderr


def test_a_service_checks_its_default_image(mayfly):
    serving = ["serve", "--isolation", "container", "--anonymous", "training", "--image", "mine"]
    assert "no image 'mine' among those of the tenant 'training'" in complaint(mayfly(serving))
    imported(mayfly, ONE, "mine")
    assert "--shared" in complaint(mayfly(serving))


def test_an_image_of_another_architecture_is_refused_and_can_be_removed(mayfly):
    settings = imported(mayfly, ONE) / "image.json"
    fields = json.loads(settings.read_text())
    assert fields["architecture"] == PLATFORM
    settings.chmod(0o644)
    settings.write_text(json.dumps({**fields, "architecture": OTHER_PLATFORM}))
    assert f"is for {OTHER_PLATFORM}, and this host is {PLATFORM}" in complaint(
        mayfly.run("--isolation", "container", "--image", "app", "--", "true"))
    assert "app" in listed(mayfly) and mayfly("image", "rm", "app").returncode == 0
