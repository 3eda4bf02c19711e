"""Mistakes in --job, and what its JSON may not do."""
import socket

import pytest

from support.batches import jsonl, sh
from support.command import complaint


@pytest.fixture
def mayfly(mayfly):
    return mayfly.using(MAYFLY_ISOLATION="container")


@pytest.mark.parametrize("arguments, text, cause", [
    (["run", "--job", "absent"], "", "cannot read absent"),
    (["run", "--job", "-"], "", "JSON"),
    (["run", "--job", "-"], '{"comand": "true"}', 'the nearest is "command"'),
    (["run", "--job", "-", "--", "true"], '{"command": "true"}', "not both"),
    (["run", "--job", "-", "-t"], '{"command": "true"}', "no terminal"),
    (["create", "--job", "-"], "[]", "JSON object"),
    (["create", "--job", "-"], '{\n"memory"}', "line 2"),
    (["create", "--job", "-"], '{"code": "1"}', "runs nothing"),
    (["create", "--job", "-"], '{"lifetime": "long"}', '"lifetime"'),
])
def test_a_mistake_is_named(mayfly, arguments, text, cause):
    assert cause in complaint(mayfly(arguments, input=text.encode()))


@pytest.mark.parametrize("keys", [{"isolation": "container"}, {"allow": ["a.test:443"]}])
def test_json_cannot_go_past_the_options(mayfly, keys):
    options = ["--isolation", "gvisor", "--job", "-"]
    mayfly.result(options, input=jsonl([sh("", **keys)])).expect("denied")
    assert b"the job asks" in mayfly("create", options, input=jsonl([keys])).stderr


def test_stdin_may_be_a_socket(mayfly):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(jsonl([sh("echo read")]))
        ours.shutdown(socket.SHUT_WR)
        assert mayfly.output("--job", "-", stdin=theirs) == "read\n"


def test_it_may_be_larger_than_a_line_of_a_batch(mayfly):
    job = {"command": "wc -c", "stdin": "x" * (65 << 20)}
    assert mayfly.output("--job", "-", input=jsonl([job])) == f"{65 << 20}\n"
