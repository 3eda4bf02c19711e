"""The archive of `make dist` runs microVMs on a host that has only a kernel and busybox."""
import json
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from support.bare_host import HOME, PREFIX, bare_host, unpacked
from support.batches import by_line, jsonl, sh
from support.bundles import make_root, plain_config
from support.command import complaint, python, shell
from support.host import read_proc
from support.images import file, folder, tar
from support.marks import needs_root, slow
from support.sandbox import succeed
from support.service import Client, shell_job
from support.shapes import SMALL, SMALL_DISK, SMALL_MEMORY

pytestmark = needs_root

SHAPE = {"memory": SMALL_MEMORY, "disk": SMALL_DISK}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with bare_host(tmp_path_factory.mktemp("root")) as mayfly:
        yield mayfly


def said(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def test_run_and_batch(bare):
    bare.result(SMALL, python("print(6 * 7)")).expect("ok", stdout="42\n", isolation="microvm")
    (bare.folder / "jobs.jsonl").write_bytes(jsonl([sh("echo 1", **SHAPE), sh("exit 3", **SHAPE)]))
    results = said(bare("batch", "jobs.jsonl"))
    assert by_line(results, "verdict", "stdout") == [("ok", "1\n"), ("failed", "")]


@slow
def test_a_lasting_sandbox_with_a_snapshot_and_a_fork(bare):
    boxes = [said(bare("create", SMALL))]
    try:
        (bare.folder / "note").write_text("kept")
        succeed(bare("cp", "note", f"{boxes[0]}:note"))
        succeed(bare("snapshot", boxes[0], "saved"))
        boxes.append(said(bare("fork", boxes[0])))
        assert said(bare("exec", boxes[1], "--", "cat", "note")) == "kept"
    finally:
        succeed(bare("rm", boxes))
    assert bare.output("--from", "saved", "--", "cat", "note") == "kept"


def test_an_imported_image_runs(bare):
    busybox = Path(shutil.which("busybox")).read_bytes()
    image = tar(folder("bin"), file("bin/cat", busybox, mode=0o755), file("word", b"imported"))
    succeed(bare("image", "import", "-", "app", input=image))
    assert bare.output(SMALL, "--cold", "--image", "app", "--", "/bin/cat", "/word") == "imported"


def test_the_service_takes_a_job_with_a_token(bare):
    token = said(bare("token", "add", "default"))
    service = bare.popen("serve", "--socket", f"{HOME}/socket", "--listen", "127.0.0.1:0")
    url = next(event["url"] for event in map(json.loads, service.stderr) if "url" in event)
    client = Client(("127.0.0.1", int(url.rpartition(":")[2]))).using(token=token)
    result = client.run(shell_job("echo served", **SHAPE))
    assert (result["stdout"], result["isolation"]) == ("served\n", "microvm")
    assert read_proc(service.pid, "comm") == "mayfly-serve\n"
    service.terminate()
    assert service.wait() == 0


def test_the_proxy_carries_an_allowed_connection(bare):
    def greet():
        with server.accept()[0] as peer:
            peer.sendall(b"hello")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=greet, daemon=True).start()
        address = server.getsockname()
        job = python(f"import socket; print(socket.create_connection({address}).recv(5))")
        assert bare.output(SMALL, "--allow", "%s:%d" % address, job) == "b'hello'\n"


def test_the_archives_own_file_server_serves_a_mount_and_a_container(bare):
    root = make_root(bare.folder / "bundle/root")
    (root / "word").write_text("shared")
    assert bare.output("--mount", "bundle/root:/mnt", "--", "cat", "/mnt/word") == "shared"
    config = plain_config()
    config["process"]["args"] = ["cat", "/word"]
    (bare.folder / "bundle/config.json").write_text(json.dumps(config))
    as_root = [word for word in bare.enter if not word.startswith("--set")]
    assert subprocess.check_output([*as_root, f"{PREFIX}/bin/mayfly-runtime", "run", "-b", "bundle",
                                    "box"],
                                   env={}) == b"shared"


def test_a_missing_image_names_its_archive(bare):
    line = complaint(bare.run("--image", "node", shell("")))
    assert f"unpack {unpacked().name}-image-node.tar.zst" in line
    assert f"{PREFIX}/lib/mayfly/images/node" in line
