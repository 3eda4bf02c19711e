"""`image pull`, and the bases of a Dockerfile, against Debian's docker-registry."""
import base64
import json
import os
import socket

import pytest

from support.command import MIB, complaint
from support.host import OTHER_PLATFORM, PLATFORM
from support.images import BUSYBOX, Layout, contents, file, layout, listed, tar
from support.marks import needs_root
from support.paths import LIB
from support.registry import USER, open_registry
from support.shapes import SMALL


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with open_registry(tmp_path_factory.mktemp("registry")) as opened:
        yield opened


@pytest.fixture
def mayfly(fresh_mayfly, registry):
    return fresh_mayfly.using(**registry.settings)


@pytest.fixture
def publish(registry, tmp_path_factory):
    def push(name, version, *options):
        source = layout(tmp_path_factory.mktemp("oci"), tar(file("version", version)), User="7:8")
        return registry.push(source, name, *options)
    return push


def pull(mayfly, *arguments):
    done = mayfly("image", "pull", arguments)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode()


def version(mayfly, name="app"):
    return contents(mayfly.home / "images/default" / name)["version"]


def downloads(registry):
    return sum('"GET /v2/' in line and "/blobs/" in line
               for line in registry.log.read_text().splitlines())


@pytest.mark.parametrize("form", ["oci", "v2s2"])
def test_a_tag_is_followed_a_digest_is_not_and_nothing_is_fetched_twice(
        mayfly, registry, publish, form):
    tagged = publish(f"{form}/app:v1", b"first", "--format", form)
    pinned = pull(mayfly, tagged).split()[-1]
    assert version(mayfly) == b"first" and pinned.startswith(tagged[:-3] + "@sha256:")
    assert [listed(mayfly)["app"][key] for key in ("source", "user")] == [pinned, "7:8"]

    before = downloads(registry)
    assert before > 0
    for same in tagged, pinned, "docker://" + tagged:
        assert pull(mayfly, same) == f"app is already {pinned}\n"
    assert downloads(registry) == before

    publish(f"{form}/app:v1", b"second", "--format", form)
    pull(mayfly, tagged)
    pull(mayfly, tagged + pinned[pinned.index("@"):], "old")
    assert (version(mayfly), version(mayfly, "old")) == (b"second", b"first")
    records = map(json.loads, (mayfly.home / "audit.jsonl").read_text().splitlines())
    assert next(records)["image_source"] == pinned


def test_the_plain_variant_is_pulled_unless_another_is_asked_for(mayfly, registry, tmp_path):
    made = Layout(tmp_path / "oci")
    platforms = {b"v3": {"variant": "v3"}, b"other": {"architecture": OTHER_PLATFORM}, b"plain": {}}
    made.tag(made.document("index", manifests=[
        {**made.image(tar(file("version", mark))),
         "platform": {"os": "linux", "architecture": PLATFORM, **platform}}
        for mark, platform in platforms.items()]))
    reference = registry.push(made.path, "several", "--all")
    for mark, options in (b"plain", []), (b"v3", ["--variant", "v3"]), (b"plain", []):
        pull(mayfly, reference, "app", options)
        assert version(mayfly) == mark


def test_a_pull_hides_no_built_in_image_and_shows_progress_if_asked(mayfly, publish):
    done = mayfly("image", "pull", "--verbose", "--shared", publish("rust:1.80", b"1"))
    assert done.stdout.startswith(b"rust-1.80 is now") and b"Copying blob" in done.stderr
    assert listed(mayfly, "--tenant", "any")["rust-1.80"]["shared"]


def test_a_failed_pull_names_its_cause_and_keeps_the_earlier_image(
        mayfly, registry, publish, tmp_path):
    reference = publish("failing/app", b"kept")
    pull(mayfly, reference)
    large = os.urandom(MIB)
    publish("failing/app", large)
    wrong = base64.b64encode(f"{USER}:wrong password".encode()).decode()
    (tmp_path / "wrong.json").write_text(json.dumps({"auths": {registry.address: {"auth": wrong}}}))

    def reason(mayfly, reference=reference):
        return complaint(mayfly("image", "pull", reference, "app"))

    assert "skopeo login" in reason(mayfly.using(REGISTRY_AUTH_FILE=tmp_path / "wrong.json"))
    assert "certs.d" in reason(mayfly.using(SSL_CERT_FILE=None))
    assert "manifest unknown" in reason(mayfly, reference + ":absent")
    assert "no https://" in reason(mayfly, "https://" + reference)
    assert "64 hexadecimal" in reason(mayfly, reference + "@sha256:abc")
    with socket.create_server(("127.0.0.1", 0)) as closed:
        port = closed.getsockname()[1]
    assert "connection refused" in reason(mayfly, f"127.0.0.1:{port}/app")
    blob, = (path for path in registry.data.rglob("data") if path.stat().st_size > MIB)
    os.truncate(blob, MIB // 2)
    assert "pull again" in reason(mayfly)
    assert version(mayfly) == b"kept" and len(list(mayfly.home.glob("images/*/.*/"))) == 1


@needs_root
def test_a_full_disk_is_named_and_keeps_the_earlier_image(mayfly, publish):
    small, large = publish("small", b"kept"), publish("large", os.urandom(3 * MIB))
    mayfly.home.mkdir()
    script = """mount -t tmpfs -o size=2M,mode=700 none "$MAYFLY_HOME"; "$0" image pull "$1" app
        "$0" image pull "$2" app || tar -xOf "$MAYFLY_HOME"/images/default/app/rootfs.tar"""
    done = mayfly(small, large, through=["unshare", "--mount", "sh", "-ec", script])
    assert done.stdout.endswith(b"\nkept") and done.stderr.count(b"\n") == 1
    assert b"no space left" in done.stderr


def test_no_job_causes_a_pull(mayfly, registry, publish):
    reference = publish("unasked", b"1")
    before = registry.log.read_text().count("/v2/unasked/")
    assert "no image" in complaint(mayfly.run("--image", reference, "--", "true"))
    assert registry.log.read_text().count("/v2/unasked/") == before


@needs_root
def test_a_dockerfiles_bases_are_pulled_with_the_users_credentials(
        mayfly, registry, publish, tmp_path):
    tools = registry.push(layout(tmp_path / "oci", tar(BUSYBOX)), "tools:v1")
    pinned = pull(mayfly, publish("base", b"pinned"), "base").split()[-1]
    publish("base", b"later")
    (tmp_path / "context").mkdir()
    (tmp_path / "context/Dockerfile").write_text(f"""ARG TOOLS
        FROM $TOOLS AS first
        RUN ["/busybox", "sh", "-c", "echo made >/made"]
        FROM {pinned}
        COPY --from=first /made /made
        COPY --from={publish("copied", b"copied")} /version /copied
        """)
    building = ["image", "build", "app", "--dockerfile", "context/Dockerfile", "--build-arg"]
    mayfly = mayfly.using(TMPDIR=None)
    done = mayfly(building, f"TOOLS={tools}")
    assert (done.returncode, done.stderr.decode()) == (0, "")
    assert contents(mayfly.home / "images/default/app") == {
        "version": b"pinned", "made": b"made\n", "copied": b"copied"}
    assert listed(mayfly)["app"]["user"] == "7:8"
    assert f"cannot pull the base {tools}0: " in complaint(mayfly(building, f"TOOLS={tools}0"))


@needs_root
def test_a_pulled_image_and_one_built_on_it_run_in_a_microvm(mayfly, registry, tmp_path):
    base = registry.push(layout(tmp_path / "oci", tar(BUSYBOX), Cmd=["/busybox", "ls", "/made"]),
                         "runnable")
    pull(mayfly, base, "pulled")
    (tmp_path / "context").mkdir()
    (tmp_path / "context/Dockerfile").write_text(f'FROM {base}\nRUN ["/busybox", "touch", "/made"]')
    mayfly = mayfly.using(TMPDIR=None)
    done = mayfly("image", "build", "built", "--dockerfile", "context/Dockerfile")
    assert done.returncode == 0, done.stderr
    both = [LIB / "rig", "sh", "-c", '"$@" --image pulled; "$@" --image built', "-"]
    done = mayfly.run(SMALL, "--cold", "--timeout", "2m", through=both)
    assert (done.stdout, done.stderr) == (b"/made\n", b"ls: /made: No such file or directory\n")
