"""`mayfly fs`."""
import json

import pytest

from support.policies import set_policy
from support.sandbox import create  # noqa: F401

pytestmark = pytest.mark.every_level


@pytest.fixture
def box(create):  # noqa: F811
    return create()


def errno(box, command, *arguments):
    return box.json(f"fs {command}", arguments)["error"]["errno"]


def test_making_listing_moving_watching_and_removing(box):
    box("fs mkdir", "a/b", "--mode", "700")
    watch = box.mayfly.popen("fs", "watch", box.id, "a", "--depth", 2, "--json")
    changes = (tuple(json.loads(line).values()) for line in watch.stdout)
    assert next(changes) == ("start", "")
    box("fs write", "a/b/é \n", input=b"text")
    box.sh("ln -s /job/out a/link; touch out/safe")
    assert ("create", "b/é \n") in changes
    assert [(each["path"], each["type"], each["mode"], each["target"])
            for each in box.json("fs ls", "a", "--depth", 9)] == [
        ("/job/a/b", "folder", "700", None), ("/job/a/b/é \n", "file", "644", None),
        ("/job/a/link", "link", "777", "/job/out")]
    assert box.json("fs mv", "a/b/é \n", "/tmp/moved")["size"] == 4
    assert box("fs cat", "/tmp/moved") == "text"
    assert "MemTotal" in box("fs cat", "/proc/meminfo")
    box("fs rm", "a")
    assert watch.wait() == 125
    assert box.json("fs stat", "out/safe")["type"] == "file"
    assert [errno(box, *each) for each in [("stat", "a"), ("mkdir", "out"), ("ls", "out/safe"),
                                           ("cat", "out"), ("mv", "a", "b")]] == [
        "ENOENT", "EEXIST", "ENOTDIR", "EISDIR", "ENOENT"]


def test_a_user_has_only_its_own_permissions(box):
    box("fs mkdir", "/vault", "--user", "root", "--mode", "700")
    box("fs write", "/vault/key", "--user", "root", input=b"secret")
    for words in [("cat", "/vault/key"), ("ls", "/vault"), ("watch", "/vault"), ("rm", "/vault"),
                  ("write", "/new"), ("mkdir", "/new"), ("mv", "/vault", "/tmp/vault")]:
        assert errno(box, words[0], *words[1:], "--user", 1000) == "EACCES", words
    assert box("fs cat", "/vault/key", "--user", "root") == "secret"


def test_a_read_only_policy_confines_every_change(create):  # noqa: F811
    box = create("--read-only")
    box.sh("ln -s /etc etc")
    set_policy(box.mayfly, tenants={"*": {"read_only": True}})
    for words in [("rm", "/etc/passwd"), ("mkdir", "/etc/new"), ("mv", "/etc/passwd", "mine"),
                  ("mv", "out", "/etc/new"), ("rm", "etc/passwd"), ("mkdir", "../etc/new")]:
        assert box.mayfly("fs", words[0], box.id, words[1:]).returncode in (125, 126), words
    box("fs mkdir", "/tmp/fine")
    box.sh("test -e /etc/passwd && test ! -e /etc/new")
