"""Which image `image import` takes from a layout, and what it does not take for one."""
import json
import subprocess

import pytest

from support.command import complaint
from support.host import OTHER_PLATFORM, PLATFORM
from support.images import (Layout, configuration, contents, file, folder, imported, refusal,
                            symlink, tar)


@pytest.fixture
def mayfly(fresh_mayfly):
    return fresh_mayfly


@pytest.fixture
def made(tmp_path):
    return Layout(tmp_path / "oci")


def marked(made, mark, **platform):
    image = made.image(tar(file("mark", mark.encode())))
    return {**image, "platform": {"os": "linux", "architecture": PLATFORM, **platform}} \
        if platform else image


def taken(mayfly, source, *options):
    return contents(imported(mayfly, source, "app", *options))["mark"].decode()


def skopeo(made, *words):
    subprocess.run(["skopeo", "--insecure-policy", "copy", "-q", *words], cwd=made.path.parent,
                   check=True)


def artifacts(made, subject):
    """An SBOM, the same with no label in the index, a signature, a chart and something unknown."""
    def blob(kind, data=b"{}"):
        return {**made.blob("", data), "mediaType": kind}
    kind = "application/spdx+json"
    sbom = made.document("manifest", artifactType=kind, subject=subject, layers=[blob(kind)],
                         config=blob("application/vnd.oci.empty.v1+json"))
    signed = [blob("application/vnd.dev.cosign.simplesigning.v1+json")]
    return [{**sbom, "artifactType": kind}, sbom,
            made.document("manifest", config=made.config, layers=signed),
            made.document("manifest", config=blob("application/vnd.cncf.helm.config.v1+json")),
            blob("application/xml", b"<a/>")]


@pytest.mark.parametrize("labels", [
    [{"variant": "v4"}, {"os": "linux"}], [{}, {"os": "linux"}], [{"variant": "v3"}, {}],
    [{"os": "linux"}, {"os": "linux"}], [{"os": "unknown", "architecture": "unknown"}, {}]])
def test_an_index_gives_what_it_gives_skopeo(mayfly, made, labels):
    images = [marked(made, str(number), **label) for number, label in enumerate(labels)]
    made.tag(made.document("index", manifests=images))
    skopeo(made, "oci:oci:latest", "dir:theirs")
    assert taken(mayfly, made.path) == taken(mayfly, "theirs")


def test_another_variant_is_never_taken_silently(mayfly, made):
    newer = marked(made, "v3", variant="v3")
    foreign = marked(made, "foreign", architecture=OTHER_PLATFORM)
    made.tag(made.document("index", manifests=[foreign, newer]))
    assert "--variant v3" in refusal(mayfly, made.path)
    assert taken(mayfly, made.path, "--variant", "v3") == "v3"
    made.tagged.clear()
    alone = mayfly("image", "import", made.tag(newer), "app")
    assert alone.returncode == 0 and f"{PLATFORM}/v3" in alone.stderr.decode()
    made.tagged.clear()
    made.tag(marked(made, "plain", variant={"amd64": "v1", "arm64": "v8"}[PLATFORM]))
    assert taken(mayfly, made.tag(newer)) == "plain"


def test_an_artifact_is_neither_an_image_nor_a_rival_to_one(mayfly, made):
    image = marked(made, "app")
    others = artifacts(made, image)
    for other in others:
        made.tagged.clear()
        assert "no part of a container image" in refusal(mayfly, made.tag(other))
    made.tag(image, None)
    for number, other in enumerate(others):
        made.tag(other, f"sha256-{number}.sig")
    assert taken(mayfly, made.path) == "app"
    made.tagged.clear()
    assert taken(mayfly, made.tag(made.document("index", manifests=[*others, image]))) == "app"


@pytest.mark.parametrize("destination", ["oci:copy", "oci:copy:v1"])
def test_the_latest_copy_into_a_layout_is_taken(mayfly, made, destination):
    for mark in "old", "new":
        made.tag(marked(made, mark), mark)
        skopeo(made, f"oci:oci:{mark}", destination)
        assert taken(mayfly, "copy") == mark


def test_an_image_counts_once_however_many_of_its_tags_match(mayfly):
    """Or choosing would take time by the square of their number."""
    index = [{"Config": f"{name}.json", "Layers": [], "RepoTags": [f"app:{name}1", f"app:{name}2"]}
             for name in "ab"]
    saved = tar(file("manifest.json", json.dumps(index).encode()),
                file("a.json", configuration([])), file("b.json", configuration([])))
    said = complaint(mayfly("image", "import", "-", "app", input=saved))
    assert said.endswith("from app:a1, app:b1\n")


def test_layers_that_are_no_files_are_refused(mayfly, made):
    made.image(tar(file("a")))
    sealed = [{**made.layers[0], "mediaType": made.layers[0]["mediaType"] + "+encrypted"}]
    assert "encrypted" in refusal(
        mayfly, made.tag(made.document("manifest", config=made.config, layers=sealed)))
    made.tagged.clear()
    config = made.blob("config.v1+json", b'{"rootfs": {"type": "blocks", "diff_ids": []}}')
    assert "no root file system" in refusal(
        mayfly, made.tag(made.document("manifest", config=config, layers=[])))


@pytest.mark.parametrize("form", ["oci:deep/er/copy", "dir:deep/er/copy"])
def test_a_saved_image_inside_a_folder_is_read_as_one(mayfly, made, tmp_path, form):
    made.tag(marked(made, "app"))
    (tmp_path / "deep/er").mkdir(parents=True)
    (tmp_path / "deep/README").touch()
    skopeo(made, "oci:oci:latest", form)
    for arguments in ["deep"], ["-C", "deep/er/copy", "."]:
        subprocess.run(["tar", "-cf", "wrapped.tar", *arguments], cwd=tmp_path, check=True)
        assert taken(mayfly, "wrapped.tar") == "app"


def test_what_only_holds_a_root_file_system_is_refused(mayfly):
    root = [folder("rootfs/etc"), file("rootfs/etc/passwd"), symlink("rootfs/bin", "usr/bin")]
    assert "inside the folder 'rootfs'" in refusal(mayfly, tar(file("config.json"), *root))
    assert "image.tar.gz" in refusal(mayfly, tar(file("out/image.tar.gz"), file("SHA256SUMS")))
    assert "2 saved images" in refusal(mayfly, tar(file("a/oci-layout"), file("b/oci-layout")))
    assert len(contents(imported(mayfly, tar(folder("etc"), file("srv/oci-layout"), *root)))) == 2
    assert len(contents(imported(mayfly, tar(file("app", mode=0o755), file("data.tar"))))) == 2
