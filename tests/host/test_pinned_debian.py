"""What goes into a guest comes from one Debian release, whatever the host's apt is set up for."""
import http.server
import os
import re
import subprocess
import tarfile
import threading

import pytest

from support.host import PLATFORM
from support.paths import BUILD, LIB, ROOT

RELEASE = (ROOT / "rootfs/release").read_text().strip()
MAIN, SECURITY = "http://localhost/main/", "http://localhost/security/"


@pytest.fixture
def host(tmp_path):
    """Runs rootfs/debian on a host whose apt has these sources: (URI, suite, origin or None)."""
    def run(sources, *arguments, settings=""):
        (tmp_path / "lists").mkdir()
        with open(tmp_path / "sources.list", "w") as listed:
            for uri, suite, origin in sources:
                print(f"deb [trusted=yes arch={PLATFORM}] {uri} {suite} main", file=listed)
                name = f"{uri.partition('//')[2]}dists/{suite}/".replace("/", "_")
                if origin:
                    (tmp_path / f"lists/{name}Release").write_text(f"Origin: {origin}\n")
                    (tmp_path / f"lists/{name}main_binary-{PLATFORM}_Packages").touch()
        (tmp_path / "apt.conf").write_text(
            f'Dir::Etc "{tmp_path}"; Dir::State "{tmp_path}"; Dir::Cache "{tmp_path}"; {settings}')
        return subprocess.run([ROOT / "rootfs/debian", *arguments], capture_output=True, text=True,
                              env={"PATH": os.defpath, "APT_CONFIG": tmp_path / "apt.conf"})
    return run


def mirrors(done):
    """The URI of each suite. Every line must be checked against Debian's keyring."""
    assert done.returncode == 0, done.stderr
    line = re.compile(r"deb \[signed-by=\S+/debian-archive-keyring.gpg\] (\S+) (\S+) main")
    return {match[2]: match[1] for match in map(line.fullmatch, done.stdout.splitlines())}


@pytest.mark.parametrize("suite", [RELEASE, "trixie", "stable"])
def test_a_debian_host_lends_its_mirrors(host, suite):
    sources = [(MAIN, suite, "Debian"), (SECURITY, f"{suite}-security", "Debian"),
               (MAIN, f"{suite}-proposed-updates", "Debian"),
               ("http://localhost/vendor/", suite, "Vendor")]
    assert mirrors(host(sources, "sources")) == {RELEASE: MAIN, f"{RELEASE}-security": SECURITY}


def test_a_host_with_no_security_suite_gets_the_public_one(host):
    found = mirrors(host([(MAIN, "sid", "Debian")], "sources"))
    assert found.pop(RELEASE) == MAIN and list(found) == [f"{RELEASE}-security"]


@pytest.mark.parametrize("origin", ["Ubuntu", None], ids=["updated", "never updated"])
def test_an_ubuntu_host_gets_debians_public_mirrors(host, origin):
    sources = [(MAIN, "noble", origin), (SECURITY, "noble-security", origin),
               ("http://localhost/vendor/", "stable", origin and "Vendor")]
    found = mirrors(host(sources, "sources"))
    assert set(found) == {RELEASE, f"{RELEASE}-updates", f"{RELEASE}-security"}
    assert all("debian" in uri and "localhost" not in uri for uri in found.values())


def test_the_hosts_proxy_is_used_and_an_unsigned_mirror_is_refused(host):
    asked = []

    class Unsigned(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = b"Origin: Debian\nSHA256:\n" if self.path.endswith("/Release") else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Unsigned) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        done = host([(MAIN, RELEASE, None)], "run", "echo", "ran",
                    settings=f'Acquire::http::Proxy "http://127.0.0.1:{proxy.server_port}";')
        proxy.shutdown()
    assert f"{MAIN}dists/{RELEASE}/Release" in asked
    assert (done.returncode, done.stdout) == (1, "") and "not signed" in done.stderr


def symbols(path, *options):
    listing = subprocess.check_output(["nm", "-D", "--format=just-symbols", *options, path])
    return {name.partition(b"@")[0] for name in listing.split()}


def test_the_python_runner_needs_nothing_that_the_images_glibc_lacks(tmp_path):
    with tarfile.open(LIB / "images/python/rootfs.tar") as image:
        libc = next(member for member in image if member.name.endswith("/libc.so.6"))
        (tmp_path / "libc").write_bytes(image.extractfile(libc).read())
    needed = symbols(BUILD / "runners/python.so", "--undefined-only")
    lacking = needed - symbols(tmp_path / "libc", "--defined-only")
    assert b"malloc" in needed and [name for name in lacking if b"Py" not in name] == []
