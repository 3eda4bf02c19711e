"""`make install` and `make deb` give a Mayfly that needs no checkout."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.host import has_virtualization
from support.marks import needs_root, slow
from support.paths import BIN, BUILD, ROOT

PACKAGE = ROOT / "tools/package"
USER = 54321


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture
def small_build(tmp_path):
    build = tmp_path / "build"
    shutil.copytree(BIN, build / "bin")
    (build / "lib/mayfly/old").mkdir(parents=True)
    (build / "lib/mayfly/old/part").write_text("old")
    return build


@pytest.fixture(scope="module")
def public():
    """A folder that any user can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def package(public):
    """The package, and the folder that it has been unpacked into."""
    path = run(PACKAGE / "deb", BUILD).stdout.split()[-1]
    run("dpkg-deb", "-x", path, public / "unpacked")
    return path, public / "unpacked"


def test_an_upgrade_drops_old_files_and_uninstall_leaves_only_those_of_others(small_build):
    stage = small_build.parent / "a stage"
    prefix = stage / "opt/may fly"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/other").write_text("kept")
    run(PACKAGE / "install", small_build, "/opt/may fly", stage, umask=0o077)
    assert {"bin/mayfly", "lib/mayfly/old/part", "share/doc/mayfly/docs/run.md"} <= files_in(prefix)
    assert [path for path in prefix.rglob("*") if not path.stat().st_mode & 0o004] == []

    (small_build / "lib/mayfly/old").rename(small_build / "lib/mayfly/new")
    run(PACKAGE / "install", small_build, "/opt/may fly", stage)
    assert files_in(prefix / "lib/mayfly") == {"new/part", "installed-files"}

    run("make", "uninstall", "PREFIX=/opt/may fly", f"DESTDIR={stage}", cwd=ROOT)
    assert files_in(stage) == {"opt/may fly/bin/other"}
    assert not (prefix / "lib/mayfly").exists()


def test_a_file_that_is_dropped_in_is_installed_with_the_prefix(small_build, tmp_path):
    copy = tmp_path / "checkout/tools/package"
    shutil.copytree(PACKAGE, copy)
    (copy / "files/lib/systemd/system").mkdir(parents=True, exist_ok=True)
    (copy / "files/lib/systemd/system/a.service").write_text("ExecStart=@PREFIX@/bin/mayfly\n")
    run(copy / "install", small_build, "/opt/a&b", tmp_path)
    unit = tmp_path / "opt/a&b/lib/systemd/system/a.service"
    assert unit.read_text() == "ExecStart=/opt/a&b/bin/mayfly\n"


@pytest.mark.parametrize("command, cure", [
    (["install", BUILD, "relative"], "absolute"),
    (["install", BUILD, "/dev/null/prefix"], "PREFIX=~/.local"),
    (["uninstall", "/dev/null/prefix"], "same PREFIX")])
def test_a_wrong_prefix_gets_one_line(command, cure, tmp_path):
    done = subprocess.run([PACKAGE / command[0], *command[1:]], capture_output=True, text=True,
                          cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and cure in done.stderr


def commands():
    listing = run(BIN / "mayfly", "--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def test_each_command_has_a_clean_manual_page_with_all_of_its_options():
    pages = [["mayfly"], ["mayfly-vmm"], *(["mayfly", name] for name in commands())]
    assert ["mayfly", "run"] in pages
    for words in pages:
        page = BUILD / "share/man/man1" / ("-".join(words) + ".1")
        shown = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", page)
        assert shown.stderr == "" and "EXAMPLE" in shown.stdout, page
        said = run(BIN / words[0], *words[1:], "--help").stdout
        assert set(re.findall(r"--[a-z-]+", said)) <= set(re.findall(r"--[a-z-]+", shown.stdout))


def completions(mayfly, *words):
    script = ('. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _mayfly "$1"; '
              'echo "${COMPREPLY[@]}"')
    return run("bash", "-c", script, "-", BUILD / "share/bash-completion/completions/mayfly",
               BIN / "mayfly", *words, env=mayfly.environment).stdout.split()


def test_completion_follows_the_command(mayfly):
    assert completions(mayfly, "") == commands()
    assert completions(mayfly, "--emulate", "doc") == ["doctor"]
    assert completions(mayfly, "run", "--cpus", "2", "--mem") == ["--memory"]
    assert completions(mayfly, "doctor", "--mem") == []
    for left_to_bash in (["run", ""], ["run", "--out", "-"], ["run", "--", "ls", "--"]):
        assert completions(mayfly, *left_to_bash) == []


def test_the_package_has_every_part_and_names_what_it_needs(package):
    path, root = package
    built = {f"{top}/{name}" for top in ("bin", "lib") for name in files_in(BUILD / top)}
    assert {"lib/mayfly/vmlinux", "lib/mayfly/images/python/rootfs.erofs"} <= built
    assert built | {"share/man/man1/mayfly-run.1.gz"} <= files_in(root / "usr")
    unit = (root / "usr/lib/systemd/system/mayfly.service").read_text()
    assert 'ExecStart="/usr/bin/mayfly" serve' in unit
    assert (root / "usr/lib/sysusers.d/mayfly.conf").exists()
    run("md5sum", "--check", "--quiet", control_files(path, root) / "md5sums", cwd=root)
    assert {line.split()[1] for line in run("dpkg-deb", "-c", path).stdout.splitlines()} == {
        "root/root"}
    assert "libext2fs2" in run("dpkg-deb", "-f", path, "Depends").stdout
    recommended = run("dpkg-deb", "-f", path, "Recommends").stdout
    assert all(name in recommended for name in ("uidmap", "bubblewrap", "runsc"))
    run("dpkg-checkbuilddeps", "-d", run("dpkg-deb", "-f", path, "Depends").stdout, "/dev/null")


def test_systemd_accepts_the_unit_and_its_user(small_build, tmp_path):
    prefix = tmp_path / "prefix"
    run(PACKAGE / "install", small_build, prefix)
    unit = prefix / "lib/systemd/system/mayfly.service"
    # An unknown setting is only a warning, so silence is what counts.
    assert unit.name not in run("systemd-analyze", "verify", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=45", unit)
    said = run("systemd-sysusers", "--dry-run", f"--root={tmp_path}",
               prefix / "lib/sysusers.d/mayfly.conf").stderr
    assert "Creating user 'mayfly'" in said


def control_files(path, root):
    run("dpkg-deb", "--control", path, root.parent / "control")
    return root.parent / "control"


def run_hello_as_a_user(mayfly, home, hidden):
    """In a mount namespace where the folders `hidden` are empty."""
    (home / "some folder").mkdir(parents=True)
    (home / "some folder/hello.py").write_text("print(6 * 7)")
    run("chown", "-R", f"{USER}:{USER}", home)
    hide = 'until [ "$1" = -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; exec "$@"'
    groups = f"--groups={os.stat('/dev/kvm').st_gid}" if has_virtualization() else "--clear-groups"
    done = run("unshare", "--mount", "sh", "-c", hide, "-", *hidden, "--",
               "setpriv", f"--reuid={USER}", f"--regid={USER}", groups,
               mayfly, "--emulate", "run", "hello.py",
               cwd=home / "some folder", env={"HOME": home, "PATH": "/usr/sbin:/usr/bin"})
    assert (done.stdout, done.stderr) == ("42\n", "")


@needs_root
@pytest.mark.hang_guard(600)
def test_the_package_runs_a_job_for_an_ordinary_user_with_the_checkout_gone(package, public):
    run_hello_as_a_user(package[1] / "usr/bin/mayfly", public / "home", hidden=[ROOT])


@slow
@needs_root
@pytest.mark.hang_guard(3600)
def test_so_does_an_installation_from_a_clone(public):
    run("git", "clone", "--quiet", ROOT.as_uri(), public / "clone")
    run("make", "install", "BUILD=build", f"PREFIX={public}/prefix", cwd=public / "clone")
    shutil.rmtree(public / "clone")
    (public / "link").symlink_to(public / "prefix/bin/mayfly")
    run_hello_as_a_user(public / "link", public / "other home", hidden=[ROOT])
