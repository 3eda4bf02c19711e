"""What `image import` makes of each format, and what it refuses."""
import gzip
import hashlib
import json
import os
import shutil
import stat
import subprocess
import tarfile

import pytest

from support.command import MIB, complaint
from support.host import OTHER_PLATFORM
from support.images import (Layout, attributes, configuration, contents, digest, entry, file,
                            folder, hardlink, imported, layout, listed, refusal, symlink, tar,
                            tricky_layers)
from support.marks import needs_root

LAYERS = [tar(file("a", b"1"), file("b", b"2")), tar(file(".wh.a"), file("c", b"3"))]
FLAT = {"b": b"2", "c": b"3"}


@pytest.fixture
def mayfly(mayfly, tmp_path):
    return mayfly.using(MAYFLY_HOME=tmp_path / "the $home's")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def survey(root):
    found, first_names = {}, {}
    for path in sorted(root.rglob("*")):
        status, name = path.lstat(), str(path.relative_to(root))
        found[name] = (
            stat.filemode(status.st_mode), status.st_uid, status.st_gid, status.st_rdev,
            first_names.setdefault(status.st_ino, name),
            os.readlink(path) if path.is_symlink()
            else path.is_file() and (path.read_bytes(), status.st_mtime))
    return found


@needs_root
def test_the_tree_is_the_one_that_umoci_unpacks(mayfly, tmp_path):
    source = layout(tmp_path / "oci", *tricky_layers())
    run("umoci", "unpack", "--image", "oci:latest", "theirs", cwd=tmp_path)
    (tmp_path / "ours").mkdir()
    image = imported(mayfly, source)
    run("tar", "-xpf", image / "rootfs.tar", "-C", tmp_path / "ours")
    ours = survey(tmp_path / "ours")
    assert ours == survey(tmp_path / "theirs/rootfs")
    assert ours["kept"][-1][0] == b"old" and ours["twin2"][4] == "twin"

    # fsck.erofs makes a copy of each hard link, and drops set-id bits as it sets the owner.
    run("fsck.erofs", "--extract=" + str(tmp_path / "erofs"), "--preserve", image / "rootfs.erofs")
    extracted = survey(tmp_path / "erofs")
    assert {name: (facts[1:4], facts[5]) for name, facts in extracted.items()} == {
        name: (facts[1:4], facts[5]) for name, facts in ours.items()}


@pytest.mark.parametrize("form", ["oci:copy", "oci:copy --dest-compress-format=zstd",
                                  "oci-archive:copy", "docker-archive:copy:app:v1", "dir:copy",
                                  "dir:copy --format=v2s2"])
def test_what_skopeo_writes_is_read(mayfly, tmp_path, form):
    layout(tmp_path / "oci", *LAYERS, Env=["A=b"], User="7:8", WorkingDir="/w", Cmd=["c"])
    run("skopeo", "--insecure-policy", "copy", "oci:oci:latest", *form.split(), cwd=tmp_path)
    assert contents(imported(mayfly, "copy")) == FLAT
    row = listed(mayfly)["app"]
    assert [row[key] for key in ("env", "user", "workdir", "cmd")] == [["A=b"], "7:8", "/w", ["c"]]


def test_what_umoci_writes_is_read(mayfly, tmp_path):
    (tmp_path / "note").write_text("odd size")
    for words in ["init --layout oci", "new --image oci:v1",
                  "insert --rootless --image oci:v1 note /a/one",
                  "insert --rootless --image oci:v1 note /a/two",
                  "insert --rootless --image oci:v1 --whiteout /a/one"]:
        run("umoci", *words.split(), cwd=tmp_path)
    assert contents(imported(mayfly, "oci")) == {"a/two": b"odd size"}


def old_docker_save(layers, stored=None):
    """A layer that repeats is a link to its first copy."""
    config = configuration([*layers, layers[-1]])
    name, paths = digest(config)[7:] + ".json", [f"{n:064}/layer.tar" for n in range(3)]
    index = [{"Config": name, "RepoTags": ["app:v1"], "Layers": paths}]
    return tar(*map(file, paths, stored or layers), symlink(paths[2], "../" + paths[1]),
               file(name, config), file("manifest.json", json.dumps(index).encode()))


def new_docker_save(path):
    made = Layout(path)
    made.tag(made.image(*LAYERS))
    config, *layers = [str(made.blob_path(blob).relative_to(path))
                       for blob in (made.config, *made.layers)]
    (path / "manifest.json").write_text(json.dumps([{"Config": config, "Layers": layers}]))
    return run("tar", "-C", path, "-c", ".")


@pytest.mark.parametrize("compressor", ["cat", "gzip", "zstd", "xz"])
def test_each_archive_is_read_from_a_pipe_in_each_compression(mayfly, tmp_path, compressor):
    for archive in (old_docker_save(LAYERS), new_docker_save(tmp_path / "new"),
                    tar(file("/b", b"2"), file("./c", b"3"))):
        assert contents(imported(mayfly, run(compressor, input=archive))) == FLAT


def test_a_root_tarball_may_have_files_that_look_like_an_images(mayfly):
    files = {"manifest.json": b'{"name": "site"}', "index.json": b"{}", ".wh.plain": b""}
    image = imported(mayfly, tar(*map(file, files, files.values())))
    assert contents(image) == files
    row = listed(mayfly)["app"]
    assert (row["user"], row["digest"]) == ("0:0", digest((image / "rootfs.tar").read_bytes()))


def test_a_sparse_file_keeps_its_holes_as_zeros(mayfly, tmp_path):
    with open(tmp_path / "holes", "wb") as holes:
        holes.seek(MIB)
        holes.write(b"x")
        holes.truncate(2 * MIB)
    image = imported(mayfly, run("tar", "-cS", "holes", cwd=tmp_path))
    assert contents(image) == {"holes": (tmp_path / "holes").read_bytes()}


def test_this_platform_is_taken_from_an_index(mayfly, tmp_path):
    made = Layout(tmp_path / "oci")
    absent = {"digest": digest(b""), "platform": {"os": "linux", "architecture": OTHER_PLATFORM}}
    unlabelled = made.image(tar(file("wrong")), architecture="riscv64")
    made.tag(made.document("index", manifests=[absent, unlabelled, made.image(*LAYERS)]))
    assert contents(imported(mayfly, made.path)) == FLAT


def test_one_of_several_images_is_chosen_by_tag_or_name(mayfly, tmp_path):
    made = Layout(tmp_path / "oci")
    for tag in ("team/web:v1", "team/db:v1"):
        made.tag(made.image(tar(file("tag", tag.encode()))), tag)
    assert "--tag from team/web:v1, team/db:v1" in refusal(mayfly, made.path)
    assert "team/web:v1" in refusal(mayfly, made.path, "--tag", "v1")
    assert contents(imported(mayfly, made.path, "x", "--tag", "db:v1")) == {"tag": b"team/db:v1"}
    assert contents(imported(mayfly, made.path, "web")) == {"tag": b"team/web:v1"}


@pytest.mark.parametrize("compressor", ["cat", "gzip", "zstd"])
def test_a_truncated_archive_is_refused(mayfly, compressor):
    whole = run(compressor, input=tar(file("a", hashlib.shake_128().digest(300_000))))
    for size in (20, 700, len(whole) // 2):
        assert "truncated" in refusal(mayfly, whole[:size])


def test_gzips_checksum_is_checked_in_each_member(mayfly):
    whole = tar(file("a", b"first" * 200), file("b", b"second"))
    members = gzip.compress(whole[:1024], 0) + gzip.compress(whole[1024:], 0)
    for word in (b"first", b"second"):
        assert "incorrect data check" in refusal(mayfly, members.replace(word, word.upper(), 1))
    assert "unexpected end" in refusal(mayfly, members[:-4])
    assert contents(imported(mayfly, members + bytes(100)))["b"] == b"second"


def test_a_tar_cut_between_entries_is_refused(mayfly):
    assert "truncated" in refusal(mayfly, tar(file("a", b"1"), file("b", b"2"))[:1024])


def test_what_is_no_image_is_refused(mayfly, tmp_path):
    assert "empty" in refusal(mayfly, b"")
    assert "empty" in refusal(mayfly, tar())
    assert "not a tar" in refusal(mayfly, b"FROM scratch\n" * 100)
    assert "tar -C" in refusal(mayfly, tmp_path)
    assert "absent.tar" in refusal(mayfly, "absent.tar")
    assert "image pull" in refusal(mayfly, "debian:12")


@pytest.mark.parametrize("part", ["manifest", "config", "layer"])
def test_a_blob_that_is_changed_missing_or_outside_is_refused(mayfly, tmp_path, part):
    made = Layout(tmp_path / "oci")
    made.tag(made.image(*LAYERS))
    blob = made.blob_path(made.layers[1] if part == "layer" else getattr(made, part))
    shutil.copy(blob, tmp_path / "outside")
    blob.write_bytes(blob.read_bytes() + b" ")
    assert "digest" in refusal(mayfly, made.path)
    blob.unlink()
    assert "missing" in refusal(mayfly, made.path)
    blob.symlink_to(tmp_path / "outside")
    assert "outside" in refusal(mayfly, made.path)


def test_diff_ids_are_checked(mayfly, tmp_path):
    assert "diff_id" in refusal(mayfly, old_docker_save(LAYERS, stored=LAYERS[::-1]))
    assert "diff_id" in refusal(mayfly, layout(tmp_path / "a", LAYERS[0], diff_ids=[digest(b"")]))
    assert "diff_id" in refusal(mayfly, layout(tmp_path / "b", *LAYERS, diff_ids=[digest(b"")]))


def test_another_architecture_is_refused(mayfly, tmp_path):
    foreign = layout(tmp_path / "oci", *LAYERS, architecture=OTHER_PLATFORM)
    assert OTHER_PLATFORM in refusal(mayfly, foreign)
    elf_machine = {"arm64": b"\xb7", "amd64": b"\x3e"}[OTHER_PLATFORM]
    foreign_program = b"\x7fELF".ljust(18, b"\0") + elf_machine.ljust(64, b"\0")
    assert "architecture" in refusal(mayfly, tar(file("bin/sh", foreign_program)))


def test_no_path_leaves_the_root(mayfly, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "mine").write_text("mine")
    climb = "../" * 20 + str(outside)
    escapes = [
        [file(climb + "/new")], [folder("a"), file("a/../../new")], [folder("..")],
        [symlink("l", "."), file("l/../new")], [hardlink("h", outside / "mine")],
        [hardlink("h", climb + "/mine")], [symlink("l", outside), hardlink("h", "l/mine")],
    ]
    for entries in escapes:
        assert "side the image" in refusal(mayfly, tar(*entries))
    for number, entries in enumerate([*escapes, [file(".wh...")]]):
        assert "side " in refusal(mayfly, layout(tmp_path / str(number), tar(*entries)))
    for name, target in ("relative", climb), ("absolute", outside):
        through = layout(tmp_path / name, tar(symlink("l", target), file("l/.wh.mine"),
                                              file("l/new", b"inside")))
        assert contents(imported(mayfly, through)) == {f"{outside}/new"[1:]: b"inside"}
    replacing = tar(symlink("l", outside / "mine"), file("l", b"theirs"))
    assert contents(imported(mayfly, replacing)) == {"l": b"theirs"}
    assert [path.read_text() for path in outside.iterdir()] == ["mine"]


def test_the_limits_hold(mayfly, tmp_path):
    huge = entry("huge", tarfile.REGTYPE, size=1 << 40)[0].tobuf()
    assert "limit of 16G" in refusal(mayfly, huge + bytes(4096))
    zeros = tar(file("zeros", bytes(2 * MIB)))
    assert "--max-size" in refusal(mayfly, layout(tmp_path / "oci", zeros), "--max-size", "1M")
    assert "--max-size" in refusal(mayfly, gzip.compress(tar(file("a")) + bytes(2 * MIB)),
                                   "--max-size", "1M")
    many = tar(*(file(str(number)) for number in range(11)))
    assert "--max-entries" in refusal(mayfly, many, "--max-entries", 10)
    assert "levels" in refusal(mayfly, tar(file("d/" * 300 + "f")))
    assert "limit" in refusal(mayfly, tar(file("n" * 256)))
    assert "loop" in refusal(mayfly, tar(symlink("l", "l"), file("l/f")))
    assert len(contents(imported(mayfly, many, "app", "--max-entries", 11))) == 11
    assert contents(imported(mayfly, tar(file("directory11/" * 255 + "f", b"deep"))))


@pytest.mark.parametrize("field", ["devmajor", "devminor"])
def test_a_device_number_that_cannot_be_stored_is_named(mayfly, field):
    largest, past = (tar(entry("d", tarfile.CHRTYPE, **{field: n})) for n in (2**18 - 1, 2**18))
    assert "at d: its device number passes the limit" in refusal(mayfly, past)
    imported(mayfly, largest)


def test_extended_attributes_are_kept_unless_they_are_the_builders(mayfly, tmp_path):
    kept = {"user.binary": b"\xff\0\n", "user.empty": b"", "trusted.mine": b"t"}
    dropped = {"trusted.overlay.redirect": b"/", "security.selinux": b"s", "com.apple.x": b"a"}
    image = imported(mayfly, layout(tmp_path / "oci", *tricky_layers(), tar(
        file("marked", **attributes({**kept, **dropped})), folder("usr", **attributes(kept)))))
    with tarfile.open(image / "rootfs.tar") as archive:
        for name in "./marked", "./usr":
            assert archive.getmember(name).pax_headers == attributes(kept)["pax_headers"]
    assert contents(image)["raw\udcff"] == b"raw"
    run("fsck.erofs", image / "rootfs.erofs")
    assert contents(imported(mayfly, image / "rootfs.tar", "again")) == contents(image)


@pytest.mark.parametrize("named", [
    {"user.large": bytes(65536)}, {f"user.{number}": b"" for number in range(600)}])
def test_extended_attributes_have_limits(mayfly, named):
    assert "limit" in refusal(mayfly, tar(file("f", **attributes(named))))


@pytest.mark.parametrize("user, stored", [
    ("1001", "1001:0"), ("1001:", "1001:0"), ("7", "7"), ("1001:5", "1001:5")])
def test_a_user_with_no_account_has_group_0(mayfly, tmp_path, user, stored):
    imported(mayfly, layout(tmp_path / "oci", tar(file("etc/passwd", b"a:x:7:8:::\n")), User=user))
    assert listed(mayfly)["app"]["user"] == stored


def test_the_folders_of_volumes_count_as_entries(mayfly, tmp_path):
    volumes = {"/../".join(map(str, range(20))): {}}
    source = layout(tmp_path / "oci", tar(file("f")), Volumes=volumes)
    refused = mayfly("image", "import", source, "app", "--max-entries", 20)
    assert "--max-entries" in complaint(refused)
    imported(mayfly, source, "app", "--max-entries", 21)


def test_a_name_cannot_steer_the_terminal(mayfly):
    assert "\x1b" not in refusal(mayfly, tar(file("../\x1b[2J\n")))
