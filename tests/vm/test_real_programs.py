"""Debian's own programs, in the image that tests/programs has `image build` make."""
import re
import shutil
import struct

import pytest

from support.command import MIB, shell
from support.marks import slow
from support.paths import BUILD

pytestmark = [slow, pytest.mark.hang_guard(3000)]

IMAGES = BUILD / "tests/programs/images"
SHAPE = ["--image", "programs", "--user", "root", "--memory", "1G", "--timeout", "45m"]

PYTHON_MODULES = """os posix fcntl signal socket subprocess mmap pty select resource shutil tempfile
    time""".split()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    if not IMAGES.exists():
        pytest.skip("the image is missing: run make test-slow-images")
    folder = tmp_path_factory.mktemp("programs")
    (folder / "images").symlink_to(IMAGES)
    return folder


@pytest.fixture
def run(mayfly, home):
    def stdout(code, *options):
        result = mayfly.using(MAYFLY_HOME=home).result(SHAPE, options, shell("set -e\n" + code))
        assert result["verdict"] == "ok", result["stdout"][-3000:] + result["stderr"][-3000:]
        return result["stdout"]

    return stdout


def test_postgresql_starts_and_answers(run):
    assert run("""
        pg_ctlcluster 15 main start -- -t 600 >&2
        su postgres -c "psql -qAt -c 'create table t as select 6 * 7 as n' -c 'select n from t'"
        """) == "42\n"


def test_mariadb_redis_and_nginx_start_and_answer(run):
    assert run("""
        for name in mariadb redis-server nginx; do
            MYSQLD_STARTUP_TIMEOUT=600 service $name start >&2
        done
        mariadb -Ne 'select 6 * 7'
        until redis-cli ping; do sleep 1; done 2>/dev/null
        curl -s localhost | grep -m1 -o nginx""") == "42\nPONG\nnginx\n"


def test_sudo_gives_root_to_a_user_whom_it_knows(run):
    assert run("""
        echo 'job ALL=NOPASSWD: ALL' >/etc/sudoers.d/job
        su job -c 'sudo whoami'""") == "root\n"


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_container_reaches_a_second_one_over_the_default_bridge(run, engine):
    lines = run(f"""
        if [ {engine} = docker ]; then
            dockerd >&2 &
            until docker version >/dev/null 2>&1; do kill -0 $!; sleep 2; done
        fi
        mkdir root; cp busybox root; echo served >root/index.html
        tar -C root -c . | {engine} import - local >&2
        {engine} run -d --name server -p 8080:80 local /busybox httpd -f -h / >&2
        address=$({engine} inspect -f '{{{{.NetworkSettings.IPAddress}}}}' server)
        {engine} run --rm --memory 64m local /busybox wget -qO- "http://$address/"
        busybox wget -qO- http://127.0.0.1:8080/
        {engine} inspect -f '{{{{.GraphDriver.Name}}}}' server""",
                "--in", shutil.which("busybox")).split()
    assert lines == ["served", "served", {"docker": "overlay2", "podman": "overlay"}[engine]]


def test_nft_works_for_root_and_not_in_a_user_namespace(run):
    assert run("""
        nft add table inet mine; nft list tables
        setpriv --reuid 1000 --regid 1000 --clear-groups unshare -rn sh -c \
            'id -u; nft add table inet mine 2>&1 | grep -o "not permitted" | head -1'
        """) == "table inet mine\n0\nnot permitted\n"


def test_a_jvm_sizes_its_heap_from_the_memory_limit(run):
    flags = run("java -XX:MaxRAMPercentage=50 -XX:+PrintFlagsFinal -version", "--memory", "300M")
    assert int(re.search(r" MaxHeapSize += (\d+)", flags)[1]) == 150 * MIB


def test_chromium_takes_a_screenshot_inside_its_own_sandbox(run, tmp_path):
    run("""
        echo '<body style="background: #f00">' >page.html
        chromium --headless --disable-gpu --no-first-run --disable-background-networking \
            --window-size=200,200 --screenshot=out/page.png "file://$PWD/page.html"
        """, "--user", "1000", "--out", ".")
    picture = (tmp_path / "page.png").read_bytes()
    assert picture[1:4] == b"PNG" and struct.unpack_from(">I", picture, 16) == (200,)


@pytest.mark.parametrize("module", PYTHON_MODULES)
def test_pythons_own_tests_of_the_operating_system(run, module):
    report = run(f"python3 -m test -v test_{module} 2>&1 || true", "--user", "1000")
    assert re.search(r"^Ran [1-9]\d* tests?", report, re.MULTILINE), report[-3000:]
    assert re.search(r"(?im)^(Tests )?result: SUCCESS$", report), report[-20000:]
