"""Docker and containerd give the same output and exit codes with mayfly-runtime as with runc."""
import pytest

from support.bundles import RUNTIME
from support.engine_scripts import CORE, REST
from support.engines import engine_host  # noqa: F401
from support.marks import needs_root, slow

pytestmark = [needs_root, slow, pytest.mark.hang_guard(900)]
DOCKER = 'engine() { docker "$@"; }; run() { docker run --runtime "$RUNTIME" "$@"; }\n'
BOTH = ("runc", "mayfly-runtime")


@pytest.fixture(scope="module")
def host(engine_host):  # noqa: F811
    engine_host(f"""
        containerd --config /dev/null &>/run/containerd.log &
        until ctr version &>/dev/null; do sleep 1; done
        dockerd --containerd /run/containerd/containerd.sock \\
            --add-runtime mayfly-runtime={RUNTIME} \\
            &>/run/dockerd.log &
        until docker version &>/dev/null; do kill -0 $! || ! cat /run/dockerd.log || exit; sleep 1
        done
        docker import /run/box.tar box""")
    return engine_host


@pytest.mark.parametrize("name", CORE | REST)
def test_dockers_commands_do_what_they_do_under_runc(host, name):
    expected, script = (CORE | REST)[name]
    assert expected in host.compare(DOCKER + script, BOTH)


def test_dockers_name_server_still_reaches_its_own_upstream(host):
    server = ("import socket; s = socket.socket(type=socket.SOCK_DGRAM)\n"
              "s.bind(('192.0.2.53', 53))\n"
              "while True: q, a = s.recvfrom(512); "
              "s.sendto(q[:2] + bytes.fromhex('81800001000100000000') + "
              "q[12:] + bytes.fromhex('c00c00010001000000090004c0000207'), a)")
    assert "192.0.2.7" in host.compare(DOCKER + f"""
        ip address replace 192.0.2.53/32 dev lo; python3 -c "{server}" >&2 &
        docker network create net >/dev/null
        run --rm --network net box nslookup -type=a outside.example.
        kill $!; docker network rm net >/dev/null""", BOTH)


def test_containerds_commands_do_what_they_do_under_runc(host):
    host("docker save box >box.tar && ctr image import box.tar")
    assert "input\n3\n" in host.compare("""
        run() { ctr run --runc-binary "$RUNTIME" "$@"; }; box=docker.io/library/box:latest
        mkdir data
        run --rm --read-only --memory-limit 33554432 \\
            --mount type=bind,src=$PWD/data,dst=/data,options=rbind:rw \\
            $box one sh -c 'echo input >/data/x; touch /x || exit 3'; code=$?; cat data/x
            echo $code
        run -d --null-io $box two sleep 999
        ctr task exec --exec-id a two sh -c 'echo $HOME; exit 5'; echo $?
        script -qec 'ctr task exec -t --exec-id b two tty' /dev/null | grep -c /dev/pts/
        ctr task pause two; ctr task ls | grep -o PAUSED; ctr task resume two
        ctr task kill -s KILL two; until ctr task ls | grep -q STOPPED; do sleep 1; done
        ctr task rm two; echo $?; ctr container rm two""")
