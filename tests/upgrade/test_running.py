"""Today's programs work beside a release's, which still run on the same state folder."""
import pytest

from support.command import shell
from support.policies import await_held, finish, rule, set_policy
from support.sandbox import Sandbox, succeed

pytestmark = pytest.mark.every_level


def test_a_command_that_is_held_can_be_approved_or_denied(commands):
    released, today = commands
    set_policy(released, rule("approve"))
    for verb, status, stdout in (("approve", 0, "ran\n"), ("deny", 126, "")):
        waiting = released.popen("run", shell("echo ran"))
        (request,) = await_held(today, waiting)
        succeed(today(verb, request["id"]))
        assert finish(waiting)[:2] == (status, stdout)
    assert today("audit", "verify").returncode == 0


def test_a_sandbox_under_gvisor_serves_until_it_is_removed(commands):
    released, today = commands
    box = Sandbox(released, released("create", "--isolation", "gvisor"))
    box.result("--keep", "-c", "kept = 42").expect("ok")
    box.mayfly = today
    box.result("--keep", "-c", "kept").expect("ok", stdout="42\n", isolation="gvisor")
    succeed(today("rm", box.id))
    assert box.listed() is None
