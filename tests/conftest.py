"""Options, the hang guard and the `mayfly` fixture. See docs/testing.md."""
import os
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.command import Mayfly  # noqa: E402
from support.host import IN_RIG, kvm_works  # noqa: E402
from support.service import serve  # noqa: E402, F401
from support.sharing import Sharing  # noqa: E402
from support.world import shared_world, world  # noqa: E402, F401

HANG_GUARD_SECONDS = 180
VM_TESTS = Path(__file__).parent / "vm"
KEPT_SETTINGS = ("MAYFLY_CACHE", "MAYFLY_IN_RIG", "MAYFLY_RIG_MEMORY")
VM_LEVELS = ("microvm", "dedicated")


def pytest_addoption(parser):
    parser.addoption("--isolation", metavar="LEVEL",
                     help="run only the tests marked every_level, at this level")
    parser.addoption("--claims", metavar="FOLDER", type=Path,
                     help="split the test files with other runs that are given this folder")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    # A rig sees the folders of the host's earlier runs, which pytest would set about removing.
    if IN_RIG and not config.option.basetemp:
        config.option.basetemp = tempfile.mkdtemp(prefix="pytest-")
    if claims := config.getoption("claims"):
        config.pluginmanager.register(Sharing(claims.resolve()))


def pytest_collection_modifyitems(config, items):
    level = config.getoption("isolation")
    if level:
        items[:] = [item for item in items if item.get_closest_marker("every_level")]
    for item in items:
        for marker in list(item.iter_markers("differs_at")):
            if level in marker.args:
                item.add_marker(pytest.mark.skip(reason=f"at {level}, {marker.kwargs['reason']}"))
    if (level or "microvm") in VM_LEVELS and not kvm_works():
        skip = pytest.mark.skip(reason="KVM is unusable here: use tools/rig")
        for item in items:
            if VM_TESTS in item.path.parents:
                item.add_marker(skip)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    marker = item.get_closest_marker("hang_guard")
    seconds = marker.args[0] if marker else HANG_GUARD_SECONDS
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"hung for {seconds} s"))
    # It repeats, because cleaning up after a hang can hang too.
    signal.setitimer(signal.ITIMER_REAL, seconds, 30)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture(scope="session")
def level(pytestconfig):
    """The isolation level under test."""
    return pytestconfig.getoption("isolation") or "microvm"


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    """One state folder for the whole run, so that each template is built once."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def mayfly(pytestconfig, shared_home, tmp_path):
    """The built command, run in tmp_path, with none of the caller's Mayfly settings."""
    environment = {name: value for name, value in os.environ.items()
                   if not name.startswith("MAYFLY_") or name in KEPT_SETTINGS}
    started = []
    yield Mayfly(environment, tmp_path, started).using(
        MAYFLY_HOME=shared_home, XDG_CONFIG_HOME=tmp_path / "config",
        MAYFLY_ISOLATION=pytestconfig.getoption("isolation"))
    for process in started:
        process.kill()
        process.wait()
        for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
            try:
                stream.close()
            except BrokenPipeError:
                pass


@pytest.fixture
def fresh_mayfly(mayfly, tmp_path):
    """The same with an empty state folder, at the price of building a template."""
    return mayfly.using(MAYFLY_HOME=tmp_path / "home")


@pytest.fixture
def cgroups(mayfly):
    """Skips the test where a container's memory cannot be limited, nor its CPU time measured."""
    result = mayfly.result("--isolation", "container", "--memory", "64M", "--", "true")
    if result["verdict"] == "invalid":
        pytest.skip(result["message"])
