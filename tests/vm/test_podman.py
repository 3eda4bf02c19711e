"""podman gives the same output and exit codes with mayfly-runtime as with runc."""
import shutil

import pytest

from support.bundles import RUNTIME
from support.engine_scripts import CORE, REST
from support.engines import engine_host  # noqa: F401
from support.marks import needs_root, slow

pytestmark = [needs_root, pytest.mark.hang_guard(600)]
PODMAN = 'engine() { podman --runtime "$RUNTIME" "$@"; }; run() { engine run "$@"; }\n'


@pytest.fixture(scope="module")
def host(engine_host):  # noqa: F811
    engine_host("podman import -q /run/box.tar box")
    return engine_host


@pytest.mark.parametrize("name", [*CORE, *(pytest.param(name, marks=slow) for name in REST)])
def test_commands_do_what_they_do_under_runc(host, name):
    expected, script = (CORE | REST)[name]
    assert expected in host.compare(PODMAN + script)


@slow
def test_a_build_runs_each_step_in_a_vm_with_the_network(host):
    script = PODMAN + """
        printf 'FROM box\\nRUN ip route >/routes; uname -r >/kernel\\n' >Containerfile
        printf 'USER 9\\nRUN id -u >/tmp/user\\n' >>Containerfile
        engine build -q --no-cache -t built . >/dev/null && run --rm --network none built sh -c \\
            'cat /tmp/user; grep -c default /routes; uname -r | cmp - /kernel'"""
    assert host.compare(script) == "9\n1\n"


@slow
def test_a_program_that_gvisor_cannot_run_passes(host):
    script = PODMAN + """engine $FLAGS run --rm --network none \\
        --security-opt seccomp=unconfined box \\
        sh -c 'userfaultfd >&2 && echo passed || echo failed'"""
    assert host(script, RUNTIME=shutil.which("runsc"),
                FLAGS="--runtime-flag network=none") == "failed\n"
    assert host(script, RUNTIME=RUNTIME) == "passed\n"


@slow
@pytest.mark.parametrize("option, cause",
                         [("--privileged", "--privileged"), ("--pid host", "pid namespace"),
                          ("--pod new:pod", "pods")])
def test_a_refusal_reaches_the_user(host, option, cause):
    script = f"! run --rm --network none {option} box true 2>&1 && engine pod rm -af -t 0"
    assert cause in host(PODMAN + script, RUNTIME=RUNTIME)


@slow
def test_killing_the_engine_and_then_removing_the_container_leaves_nothing(host):
    assert host(PODMAN + """
        run -d --network none --name web box sleep 999 >/dev/null
        kill -9 "$(engine inspect -f '{{.State.ConmonPid}}' web)"; engine rm -f -t 0 web >&2
        while grep -qsE 'mayfly-|virtiofsd' /proc/[0-9]*/comm; do sleep 1; done
        find /sys/fs/cgroup/mayfly -mindepth 1 -type d""", RUNTIME=RUNTIME) == ""
