"""A small internet in namespaces of its own, from which nothing leads out.

Its name server knows world_servers.ZONE. Every address has a web server for the world's folder
(HTTP, TLS), and servers that ECHO, reply with a DIGEST, SINK all input, or are a SOURCE of zeros.
It also has those of world_http.py. The addresses are the host's own, except for FAR and FAR_6,
which only echo.
"""
import contextlib
import json
import subprocess
import sys

import pytest

from support.command import Mayfly, python
from support.paths import ROOT

# For the start of a Python job.
CLIENT = """
import os, socket
def dial(host, port):
    return socket.create_connection((host, port))
def ask(request):
    host, port = os.environ["https_proxy"].removeprefix("http://").split(":")
    proxy = dial(host, int(port))
    proxy.sendall(request.encode() + b" HTTP/1.1\\r\\n\\r\\n")
    return proxy
def status(destination):
    return ask("CONNECT " + destination).recv(4096).decode().split("\\r")[0][9:]
def echoes(host, port=7000):
    try:
        with dial(host, port) as peer:
            peer.sendall(b"hi")
            return peer.recv(2) == b"hi"
    except OSError:
        return False
"""


def client(code):
    return python(CLIENT + code)


def allow(*destinations):
    return [["--allow", destination] for destination in destinations]


def refused(result):
    return [entry["destination"] for entry in result.get("refused_connections", [])]


def audited(mayfly, job_id):
    records = map(json.loads, (mayfly.home / "audit.jsonl").read_text().splitlines())
    return [record for record in records if record.get("job_id") == job_id]


class World:
    def __init__(self, folder, pid):
        self.folder = folder
        self.enter = ["nsenter", "--target", str(pid), "--net", "--mount"]

    def log(self, name):
        """The names in `queries`, the addresses `reached`, or the sizes `sunk`."""
        return (self.folder / name).read_text().split()

    def heard(self, name="heard"):
        """The requests that the API got, or those that were `asked` of the upstream proxy."""
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def forget(self):
        for name in ("queries", "reached", "sunk", "heard", "asked"):
            (self.folder / name).write_text("")

    def python(self, code):
        """What a program on the host's side prints."""
        return subprocess.check_output([*self.enter, sys.executable, "-c", code], text=True)

    def around(self, mayfly):
        """The same command, run in this world."""
        enter = self.enter

        class Inside(Mayfly):
            def popen(self, *arguments, through=(), **options):
                through = [enter, "env", "-C", self.folder, through]
                return super().popen(*arguments, through=through, **options)

            def using(self, **variables):
                return Inside(super().using(**variables).environment, self.folder, self.started)

        return Inside(mayfly.environment, mayfly.folder, mayfly.started)


@contextlib.contextmanager
def open_world(folder):
    command = ["unshare", "--net", "--mount", "env", f"PYTHONPATH={ROOT / 'tests'}",
               sys.executable, "-m", "support.world_servers"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as servers:
        assert servers.stdout.readline() == b"ready\n"
        yield World(folder, servers.pid)


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    with open_world(tmp_path_factory.mktemp("world")) as world:
        yield world


@pytest.fixture
def world(shared_world):
    shared_world.forget()
    return shared_world
