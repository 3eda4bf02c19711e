"""npm through the proxy. No image has npm, so the host's is copied in, with its Node.js."""
import base64
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.command import shell
from support.marks import needs_root, slow
from support.world import open_world

pytestmark = [needs_root, pytest.mark.every_level, slow]
PARTS = 20  # more than the sockets that npm keeps open, so that it tries to use one again


@pytest.fixture(scope="module")
def tools():
    node, npm = Path(shutil.which("node")).resolve(), Path(shutil.which("npm")).resolve().parents[1]
    if "libnode" in subprocess.run(["ldd", node], capture_output=True, text=True).stdout:
        pytest.skip("this Node.js is spread over the system, and cannot be copied")
    return ["--in", node, "--in", npm]


def publish(registry, url, name, code, needs=()):
    manifest = {"name": name, "version": "1.0.0", "dependencies": dict.fromkeys(needs, "1.0.0")}
    packed = registry / f"{name}.tgz"
    with tarfile.open(packed, "w:gz") as archive:
        for path, text in {"package.json": json.dumps(manifest), "index.js": code}.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(packed.read_bytes()).digest()).decode()
    manifest["dist"] = {"tarball": f"{url}/{packed.name}", "integrity": f"sha512-{digest}"}
    (registry / name).write_text(json.dumps(
        {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}))


@pytest.mark.hang_guard(1800)
@pytest.mark.parametrize("scheme, port", [("http", 80), ("https", 443)])
def test_npm_installs_from_a_registry(mayfly, tmp_path_factory, tools, scheme, port):
    registry, url = tmp_path_factory.mktemp("world"), f"{scheme}://web.test"
    parts = [f"part{number}" for number in range(PARTS)]
    for part in parts:
        publish(registry, url, part, "module.exports = 1")
    publish(registry, url, "sum", f"console.log({parts}.map(require).length)", parts)
    job = ["--image", "node", "--timeout", "14m", tools, "--in", registry / "cert.pem",
           shell(f"./node npm/bin/npm-cli.js install --registry {url} --cafile cert.pem --no-audit "
                 "--no-update-notifier --fetch-retries 0 sum >&2 && ./node node_modules/sum")]
    with open_world(registry) as world:
        mayfly = world.around(mayfly)
        mayfly.result("--allow", f"web.test:{port}", job).expect("ok", stdout=f"{PARTS}\n")
        result = mayfly.result("--allow", f"other.test:{port}", job).expect("failed")
    assert "403" in result["stderr"]
    assert result["refused_connections"][0]["destination"] == f"web.test:{port}"
