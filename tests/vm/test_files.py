"""Files go in and come out, and what a job leaves cannot harm the host."""
import base64
import os
import random
import stat
import struct

import pytest

from support.command import python, shell
from support.files import tree
from support.policies import rule, set_policy
from support.shapes import ROOT_USER

pytestmark = pytest.mark.every_level


def test_a_folder_makes_the_round_trip(mayfly, tmp_path):
    source = tmp_path / "data"
    (source / "deep/er").mkdir(parents=True)
    (source / "hollow").mkdir()
    (source / "deep/er/large").write_bytes(random.Random(1).randbytes(700_001))
    (source / "empty").touch()
    (source / "a b\né").write_text("odd name")
    (source / os.fsdecode(b"\xff")).write_text("not UTF-8")
    (source / "tool").write_text("#!/bin/sh\necho ran")
    (source / "tool").chmod(0o755)
    job = shell("data/tool && cp -r data/. out")
    assert mayfly.output("--in", "data/", "--out", "new/place", job) == "ran\n"
    assert tree(tmp_path / "new/place") == tree(source)
    assert os.access(tmp_path / "new/place/tool", os.X_OK)


def test_inputs_land_where_they_are_sent_and_are_copies(mayfly, tmp_path):
    (tmp_path / "note").write_text("n")
    job = shell("cat note sub/renamed /srv/far/away && echo changed | tee note sub/new")
    inputs = ["--in", tmp_path / "note", "--in", "note:sub/renamed", "--in", "note:/srv/far/away"]
    assert mayfly.output(inputs, job) == "nnnchanged\n"
    assert (tmp_path / "note").read_text() == "n"


def test_a_link_in_an_input_folder_brings_no_host_file(mayfly, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/link").symlink_to(tmp_path / "secret")
    done = mayfly.run("--in", "data", shell("readlink data/link; cat data/link"))
    assert done.stdout.decode() == f"{tmp_path}/secret\n"


def test_files_are_captured_in_the_result(mayfly):
    result = mayfly.result(shell(r"mkdir out/a; printf '\0\377' >out/a/b; : >out/c")).expect("ok")
    files = {path: base64.b64decode(data) for path, data in result["files_base64"].items()}
    assert files == {"a/b": b"\0\xff", "c": b""}


@pytest.mark.parametrize("ending, verdict", [
    ("exit 1", "failed"), ("kill -9 $$", "signaled"), ("sleep 1000", "timeout"),
    ("yes", "output_limit")])
def test_files_come_out_whatever_the_verdict(mayfly, tmp_path, ending, verdict):
    mayfly.result("--out", "out", "--timeout", "2s", "--max-output", "4K",
                  shell(f"echo kept >out/log; {ending}")).expect(verdict)
    assert tree(tmp_path / "out") == {"log": b"kept\n"}


def test_out_keeps_other_files_and_replaces_its_own(mayfly, tmp_path):
    (tmp_path / "other").write_text("mine")
    (tmp_path / "log").write_text("a longer, older log")
    mayfly.output("--out", ".", shell("echo new >out/log"))
    assert tree(tmp_path) == {"other": b"mine", "log": b"new\n"}


def test_links_devices_and_fifos_are_left_out_by_name(mayfly, tmp_path, level):
    device = ["device"] if level == "microvm" else []
    result = mayfly.result(ROOT_USER, "--out", "out", shell(f"""
        cd out; ln -s /etc/passwd link; ln -s / root; mkfifo fifo
        echo x >setid; mkdir folder; chmod 6755 setid folder
        {"mknod device c 1 5" if device else ""}""")).expect("ok")
    assert sorted(result["files_left_out"]) == [*device, "fifo", "link", "root"]
    assert tree(tmp_path / "out") == {"setid": b"x\n", "folder": None}
    for path in (tmp_path / "out").iterdir():
        assert not path.stat().st_mode & (stat.S_ISUID | stat.S_ISGID)


def test_an_out_folder_swapped_for_a_link_gives_nothing(mayfly, tmp_path):
    mayfly.run("--out", "out", shell("rmdir /job/out && ln -s /etc /job/out"))
    assert tree(tmp_path / "out") == {}


def test_a_sparse_terabyte_is_left_out(mayfly, tmp_path):
    result = mayfly.result("--out", "out", python(
        "open('out/huge', 'w').truncate(1 << 40); open('out/small', 'w').write('s')"))
    result.expect("output_limit", status=137, files_left_out=["huge"])
    assert tree(tmp_path / "out") == {"small": b"s"}


def test_captured_files_have_a_lower_cap(mayfly):
    mayfly.result(shell("truncate -s 17M out/large")).expect(
        "output_limit", files_left_out=["large"])


@pytest.mark.differs_at("gvisor", reason="each step costs as much as the whole path")
def test_folders_10000_deep_stop_at_the_cap(mayfly, tmp_path):
    mayfly.result("--out", "out", "--timeout", "10m", python("""
import os
os.chdir("out")
for _ in range(10_000):
    os.mkdir("d")
    os.chdir("d")
""")).expect("output_limit")
    assert len(tree(tmp_path / "out")) == 64


def test_too_many_files_stop_at_the_cap(mayfly):
    result = mayfly.result("--timeout", "10m", python("""
import os
os.chdir("out")
open("0", "w")
for number in range(1, 10_010):
    os.link("0", str(number))
""")).expect("output_limit")
    assert len(result["files_base64"]) == 10_000


@pytest.mark.parametrize("name", ["file", "dangling", "folder/planted"])
def test_a_link_already_in_the_out_folder_is_not_followed(mayfly, tmp_path, name):
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    out.mkdir()
    (outside / "file").write_text("precious")
    (out / "file").symlink_to(outside / "file")
    (out / "dangling").symlink_to(outside / "absent")
    (out / "folder").symlink_to(outside)
    result = mayfly.result("--out", out, shell(f"mkdir -p $(dirname out/{name}); echo >out/{name}"))
    assert tree(outside) == {"file": b"precious"}
    replaced = tree(out).get(name) == b"\n"
    assert replaced or name.split("/")[0] in f"{result.get('files_left_out')} {result['message']}"


@pytest.mark.parametrize("rules", [[], [rule("flag", match="pins the files")]], ids=["", "pinned"])
def test_times_survive_both_ways(mayfly, tmp_path, level, rules):
    set_policy(mayfly, *rules)
    (tmp_path / "p/sub").mkdir(parents=True)
    # gVisor's stat garbles the fraction of a time before 1970.
    ancient = -86_400 * 10**9 - (0 if level == "gvisor" else 500_000_000)
    times = {"sub/old": 1_600_000_000_123_456_789, "ancient": ancient,
             "sub": 1_500_000_000 * 10**9, ".": 1_400_000_000 * 10**9}
    for name, time in times.items():
        (tmp_path / "p" / name).touch()
        os.utime(tmp_path / "p" / name, ns=(time, time))
    mayfly.output("--in", "p:out/p", "--out", "back", "--", "true")
    assert {name: (tmp_path / "back/p" / name).stat().st_mtime_ns for name in times} == times


def test_a_file_that_comes_out_over_another_keeps_its_mode(mayfly, tmp_path):
    for name, mode in ("secret", 0o600), ("set-id", 0o4750):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    mayfly.output("--out", ".", shell("echo new | tee out/secret >out/set-id; chmod 777 out/*"))
    assert {path.name: (path.read_text(), stat.S_IMODE(path.stat().st_mode))
            for path in tmp_path.iterdir()} == {
        "secret": ("new\n", 0o600), "set-id": ("new\n", 0o750)}


def test_and_its_acl_or_its_lack_of_one(mayfly, tmp_path):
    access, nobody = "system.posix_acl_access", 0xffffffff
    # User 7 may write, and the group may not, though the mode shows the mask in its place.
    acl = struct.pack("<I" + "HHI" * 5, 2, 1, 6, nobody, 2, 6, 7, 4, 0, nobody, 0x10, 6, nobody,
                      0x20, 0, nobody)
    for name in "listed", "plain":
        (tmp_path / name).touch()
    try:
        os.setxattr(tmp_path / "listed", access, acl)
    except OSError:
        pytest.skip("the file system has no ACLs")
    os.setxattr(tmp_path, "system.posix_acl_default", acl)
    mayfly.output("--out", ".", shell("echo new | tee out/listed >out/plain"))
    assert os.getxattr(tmp_path / "listed", access) == acl
    assert access not in os.listxattr(tmp_path / "plain")
