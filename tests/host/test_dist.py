"""What the archives of `make dist` hold, and what needs no microVM on a host with only busybox."""
import json
import os
import re
import subprocess

import pytest

from support.bare_host import PREFIX, bare_host, unpacked
from support.command import complaint
from support.host import has_virtualization
from support.images import contents, file, listed, tar
from support.marks import needs_root
from support.paths import BUILD, ROOT
from support.sandbox import succeed


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with bare_host(tmp_path_factory.mktemp("root")) as mayfly:
        yield mayfly


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


@needs_root
def test_the_host_is_bare(bare):
    assert sorted(os.listdir(bare.root)) == ["bin", "dev", "home", "opt", "proc"]
    programs = {os.readlink(path) for path in (bare.root / "bin").iterdir() if path.is_symlink()}
    assert programs == {"/bin/busybox", f"{PREFIX}/bin/mayfly"}


@needs_root
@pytest.mark.parametrize("compressor", ["cat", "gzip", "bzip2", "xz", "zstd"])
def test_import_reads_every_compression_and_any_name(bare, compressor):
    packer = ["busybox", compressor] if compressor == "bzip2" else [compressor]
    image = output(*packer, input=tar(file("caf\u00e9", b"here")))
    # With no PATH, libarchive could not fall back on busybox's decompressors.
    succeed(bare("image", "import", "-", compressor, input=image, through=["env", "PATH=/none"]))
    stored = bare.root / listed(bare)[compressor]["folder"][1:]
    assert contents(stored) == {"caf\u00e9": b"here"}


@needs_root
@pytest.mark.parametrize("command, missing", [
    (["image", "build", "more", "--apt", "jq"], "needs the host's /usr/bin/python3"),
    (["run", "--isolation", "container", "--", "true"], "Debian calls bubblewrap"),
    (["run", "--isolation", "gvisor", "--", "true"], "Debian calls runsc"),
    pytest.param(["--emulate", "run", "--", "true"], "needs the host's /usr/bin/python3",
                 marks=pytest.mark.skipif(has_virtualization(), reason="nothing is emulated"))])
def test_a_feature_that_needs_the_hosts_tools_names_them(bare, command, missing):
    assert missing in complaint(bare(command))


def test_no_program_takes_a_library_from_a_host_that_has_them(mayfly):
    names = [path.name for path in (unpacked() / "lib/mayfly/dynamic/names").iterdir()]
    assert {"mayfly-image", "mayfly-proxy", "mayfly-serve", "mayfly-token"} <= set(names)
    for name in names:
        listing = output(unpacked() / "lib/mayfly" / name, text=True,
                         env={"LD_TRACE_LOADED_OBJECTS": "1", "LD_LIBRARY_PATH": "/usr/lib"})
        found = re.findall(r"=> (.*)", listing)
        assert found and [path for path in found if not path.startswith(f"{unpacked()}/")] == []


def test_the_archive_has_the_licences_and_only_the_default_image():
    assert os.listdir(unpacked() / "lib/mayfly/images") == ["python"]
    licences = unpacked() / "share/doc/mayfly/licences"
    sources = {source: licences / package for package, source, _ in
               map(str.split, (licences / "SOURCES").read_text().splitlines())}
    assert {"glibc", "gnutls28", "libarchive", "sqlite3", "e2fsprogs", "elfutils"} <= set(sources)
    for text in (*sources.values(), licences / "linux", licences / "common-licenses/GPL-2"):
        assert not text.is_symlink() and "copyright" in text.read_text().lower()


def test_an_images_archive_unpacks_beside_the_main_one(mayfly, tmp_path):
    build, prefix = tmp_path / "build", tmp_path / unpacked().name
    image = build / "lib/mayfly/images/node"
    image.mkdir(parents=True)
    (image / "image.json").write_text(json.dumps({"version": 1, "digest": "sha256:0"}))
    for part in ("rootfs.tar", "rootfs.erofs"):
        (image / part).write_text(part)
    for part in ("bin", "package"):
        (build / part).symlink_to(BUILD / part)
    output(ROOT / "tools/package/dist", build, tmp_path, "node")

    output("cp", "-r", unpacked(), prefix)
    mayfly.program = prefix / "bin/mayfly"
    assert listed(mayfly)["node"]["state"] == "not_built"
    output("tar", "-xf", f"{prefix.name}-image-node.tar.zst", cwd=tmp_path)
    assert listed(mayfly)["node"]["folder"] == str(prefix / "lib/mayfly/images/node")
