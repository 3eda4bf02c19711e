"""Lasting sandboxes for tests. Import the fixture `create` where it is used."""
import json

import pytest

from support.command import Result
from support.shapes import SMALL


def succeed(done):
    assert (done.returncode, done.stderr.decode(errors="replace")) == (0, "")
    return done.stdout.decode()


class Sandbox:
    def __init__(self, mayfly, done):
        self.mayfly = mayfly
        self.id = succeed(done).strip()

    def sh(self, code, *options):
        return succeed(self.mayfly("exec", self.id, options, "--", "sh", "-c", code))

    def result(self, *arguments):
        done = self.mayfly("exec", self.id, "--json", arguments)
        return Result(done.stdout, done.returncode)

    def start(self, code, *options):
        """The pid of a detached shell."""
        return int(self.sh(code, "--detach", "--print-pid", options))

    def __call__(self, command, *arguments, **options):
        """The output of `mayfly COMMAND ID ARGUMENTS`, which must succeed."""
        return succeed(self.mayfly(command.split(), self.id, arguments, **options))

    def json(self, command, *arguments):
        """What that prints under --json, whatever its exit code."""
        return json.loads(self.mayfly(command.split(), self.id, "--json", arguments).stdout)

    def listed(self):
        rows = json.loads(succeed(self.mayfly("ps", "--json", "--all-tenants")))
        return next((row for row in rows if row["id"] == self.id), None)


@pytest.fixture
def create(mayfly):
    """Makes small sandboxes. Every sandbox of their state folders ends with the test."""
    commands = {}

    def make(*options, command=mayfly):
        commands[command.home] = command
        return Sandbox(command, command("create", SMALL, options))

    yield make
    for command in commands.values():
        for row in json.loads(command("ps", "--json", "--all-tenants").stdout):
            command("rm", "--tenant", row["tenant"], row["id"])
