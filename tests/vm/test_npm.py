"""npm through the proxy."""
import pytest

from support.command import shell
from support.marks import needs_root, slow
from support.npm import publish
from support.world import open_world

pytestmark = [needs_root, pytest.mark.every_level, slow]
PARTS = 20  # more than the sockets that npm keeps open, so that it tries to use one again


@pytest.mark.hang_guard(1800)
@pytest.mark.parametrize("scheme, port", [("http", 80), ("https", 443)])
def test_npm_installs_from_a_registry(mayfly, tmp_path_factory, scheme, port):
    registry, url = tmp_path_factory.mktemp("world"), f"{scheme}://web.test"
    parts = [f"part{number}" for number in range(PARTS)]
    for part in parts:
        publish(registry, url, part, "module.exports = 1")
    publish(registry, url, "sum", f"console.log({parts}.map(require).length)", parts)
    job = ["--image", "node", "--timeout", "14m", "--in", registry / "cert.pem",
           shell(f"npm install --registry {url} --cafile cert.pem --no-audit "
                 "--no-update-notifier --fetch-retries 0 sum >&2 && node node_modules/sum")]
    with open_world(registry) as world:
        mayfly = world.around(mayfly)
        mayfly.result("--allow", f"web.test:{port}", job).expect("ok", stdout=f"{PARTS}\n")
        result = mayfly.result("--allow", f"other.test:{port}", job).expect("failed")
    assert "403" in result["stderr"]
    assert result["refused_connections"][0]["destination"] == f"web.test:{port}"
