"""`image build --dockerfile`, and the limits of a build."""
import http.server
import subprocess
import sys
import tarfile
import threading

import pytest

from support.command import complaint
from support.images import BUSYBOX, contents, listed
from support.marks import needs_root
from support.paths import LIB

pytestmark = needs_root  # or a range in /etc/subuid

START = """FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "ln", "-s", "busybox", "/bin/sh"]
"""


@pytest.fixture
def mayfly(fresh_mayfly, tmp_path):
    (tmp_path / "context").mkdir()
    (tmp_path / "context/busybox").write_bytes(BUSYBOX[1])
    (tmp_path / "context/busybox").chmod(0o755)
    return fresh_mayfly.using(TMPDIR=None, SECRET="of the host")


def attempt(mayfly, text, *options, **keywords):
    (mayfly.folder / "context/Dockerfile").write_text(START + text)
    return mayfly("image", "build", "app", "--dockerfile", "context/Dockerfile", options,
                  **keywords)


def build(mayfly, text, *options):
    done = attempt(mayfly, text, *options)
    assert (done.returncode, done.stdout, done.stderr.decode()) == (0, b"", "")
    return contents(mayfly.home / "images/default/app")


def in_builder(code, *arguments):
    """What the code prints, with the builder's modules at hand."""
    return subprocess.check_output(
        [sys.executable, "-Bc", "import commands, dockerfile" + code, *arguments],
        cwd=LIB / "rootfs/extend.d", text=True, timeout=60)


def test_files_owners_and_settings_are_the_dockerfiles(mayfly, tmp_path):
    (tmp_path / "context/private").write_text("copied")
    (tmp_path / "context/private").chmod(0o600)
    (tmp_path / "context/ignored").touch()
    (tmp_path / "context/.dockerignore").write_text("ignored\n")
    start = "\ufeff" + START.replace("scratch", "scratch AS wanted")
    (tmp_path / "my build").write_text(start + """
        ARG SECRET
        COPY --chown=7:8 . /app/
        USER 7:8
        WORKDIR /app
        RUN echo "$SECRET" >made; touch /dev/shm/usable
        ENV A=b
        CMD ["cat", "made"]
        FROM scratch
        """, newline="\r\n")
    done = mayfly("image", "build", "app", "--dockerfile", "my build", "context",
                  "--build-arg", "SECRET", "--target", "wanted")
    assert (done.returncode, done.stderr.decode()) == (0, "")
    files = contents(mayfly.home / "images/default/app")
    assert (files["app/made"], files["app/private"]) == (b"of the host\n", b"copied")
    assert "app/ignored" not in files
    with tarfile.open(mayfly.home / "images/default/app/rootfs.tar") as archive:
        made, private = archive.getmember("./app/made"), archive.getmember("./app/private")
    assert (made.uid, made.gid, private.mode) == (7, 8, 0o600)
    row = listed(mayfly)["app"]
    assert (row["user"], row["workdir"], row["cmd"]) == ("7:8", "/app", ["cat", "made"])
    assert "A=b" in row["env"]


def test_a_run_sees_nothing_of_the_host(mayfly):
    seen = build(mayfly, """RUN (echo "$SECRET"; ls -d /proc/*/root/usr /proc/*/cwd/storage; \\
        ip -o link | cut -d: -f2; awk '{ print $2 != 0 }' /proc/self/uid_map; \\
        for act in 'chroot / true' 'unshare -r true' 'mount -t tmpfs none /bin'; do \\
        $act && echo "$act"; done; true) >/seen 2>/dev/null""")["seen"]
    assert seen.split() == [b"lo", b"1"]


def test_a_run_cannot_have_an_image_fetched(mayfly):
    forged = "RUN echo Error: x 127.0.0.1:1/a: image not known >&2; exit 125"
    said = complaint(attempt(mayfly, forged))
    assert "exited with 125" in said and "cannot pull" not in said


def test_cutting_a_long_output_does_not_take_a_forged_line_out_of_its_indent():
    assert in_builder("""
forged = r"printf ' Error: x 127.0.0.1:1/a: image not known\\n'"
filler = f"yes ' a' | head -c {commands.KEPT_OUTPUT - 40}"
outcome = commands.Runner(False).run(["sh", "-c", f"{forged}; {filler}"], {"PATH": "/bin"})
print(outcome.find(dockerfile.MISSING_BASE))""") == "\n"


def test_a_run_uses_the_hosts_own_resolver_even_on_loopback(mayfly, tmp_path):
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    stub = ["unshare", "--mount", "--net", "sh", "-ec",
            'mount --bind resolv.conf /etc/resolv.conf; exec "$@"', "-"]
    done = attempt(mayfly, "RUN cat /etc/resolv.conf >/seen", "--network", through=stub)
    assert done.returncode == 0, done.stderr
    assert contents(mayfly.home / "images/default/app")["seen"] == b"nameserver 127.0.0.53\n"


def test_a_run_has_the_network_only_if_asked(mayfly):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfetched")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        text = f"RUN wget -Y off -O /file http://127.0.0.1:{server.server_port}/"
        assert "add --network" in complaint(attempt(mayfly, text))
        assert build(mayfly, text, "--network")["file"] == b"fetched"
        server.shutdown()


def test_a_failure_gives_one_line_and_keeps_the_earlier_image(mayfly):
    before = build(mayfly, "")
    for text, options, named in [
        # Both go to one stream, since buildah keeps no order between the two.
        ("RUN echo first >&2; printf 'the cause\\033[2J\\n' >&2; exit 3", [],
         "exited with 3: the cause\\x1b[2J"),
        ("RUN yes $(printf %01900d 0) | head -n 2000; exit 1", ["--timeout", "1m"],
         "exited with 1"),
        ("COPY absent /", [], "absent"),
        ("RUNN true", [], "RUNN"),
        ("", ["--target", "absent"], "absent"),
        ("RUN sleep 1000", ["--timeout", "1s"], "--timeout"),
        ("RUN head -c 40000000 /dev/zero >/large; sleep 1000", ["--disk", "30M"], "--disk"),
    ]:
        assert named in complaint(attempt(mayfly, text, options))
    assert contents(mayfly.home / "images/default/app") == before


def test_a_context_with_many_unreadable_files_is_refused_at_once(tmp_path):
    for number in range(500):
        (tmp_path / f"{number:0200}").touch(0o600)
    tmp_path.chmod(0o755)
    assert "Permission denied" in in_builder("""
import os, sys, types
def take(_, stdin):
    return commands.Runner(False).run(["/bin/cat"], {}, stdin=stdin)
os.chdir(sys.argv[1])
os.setuid(65534)
try:
    dockerfile.copy_context(".", types.SimpleNamespace(with_host_tools=take))
except dockerfile.BuildError as error:
    print(error)""", tmp_path)


def test_memory_is_limited(mayfly, cgroups):
    assert "--memory" in complaint(attempt(mayfly, "RUN tail /dev/zero", "--memory", "16M"))


def test_a_full_disk_is_named(mayfly):
    small = ["unshare", "--mount", "sh", "-ec",
             'mount -t tmpfs -o size=16M none /mnt; exec "$@"', "-"]
    assert "the disk of /mnt is full" in complaint(
        attempt(mayfly.using(TMPDIR="/mnt"), "RUN cat /dev/zero >/large", through=small))


@pytest.mark.parametrize("arguments, named", [
    (["-f", "context/busybox"], "--dockerfile"),
    (["--dockerfile", "absent"], "'absent'"),
    (["--dockerfile", "context/busybox", "absent"], "'absent'"),
    (["--dockerfile", "context/busybox", "--apt", "curl"], "--base"),
    (["--network"], "--dockerfile"),
    (["--memory", "4"], "unit")])
def test_a_mistake_in_the_arguments_is_named(mayfly, arguments, named):
    assert named in complaint(mayfly("image", "build", "app", arguments))
