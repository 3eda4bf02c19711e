"""Runs E2B's own clients against a service, and speaks E2B's API without them."""
import base64
import json
import os
import struct
import subprocess
from pathlib import Path

import pytest

from support.paths import BUILD
from support.sandbox import succeed

SUPPORT = Path(__file__).parent
CLIENTS = BUILD / "tests/e2b"


def new_key(service, tenant="acme"):
    return succeed(service.mayfly("token", "add", tenant, "--e2b")).strip()


def client_command(script, *arguments):
    return [SUPPORT / "offline", CLIENTS / "node", script, *arguments]


def client_environment(socket, key, home):
    return {"PATH": os.environ["PATH"], "HOME": str(home), "E2B_CLIENTS": str(CLIENTS),
            "MAYFLY_SOCKET": str(socket), "E2B_API_KEY": key}


def perform(service, script, *scenarios):
    """Runs scenarios of a script in e2b_client, with a loopback for their only network."""
    if not (CLIENTS / "node").exists():
        pytest.skip("E2B's clients are missing: `make test-programs` needs micromamba or conda, "
                    "and no cross-build has them")
    done = subprocess.run(
        client_command(SUPPORT / f"e2b_client/{script}.mjs", *scenarios), text=True,
        env=client_environment(service.address, new_key(service), service.mayfly.folder),
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout[-4000:]


def messages(response):
    """Yields each message of a Connect stream."""
    while head := response.read(5):
        yield json.loads(response.read(struct.unpack(">BI", head)[1]))


class E2bBox:
    """`api` has the key, and `envd` only the sandbox's own token."""

    def __init__(self, service, key, **body):
        self.api = service.tcp.with_headers({"X-API-Key": key})
        self.description = self.api.post("/sandboxes", {"templateID": "python", **body}).json(201)
        self.id = self.description["sandboxID"]
        self.envd = service.tcp.with_headers({
            "E2b-Sandbox-Id": self.id, "X-Access-Token": self.description["envdAccessToken"]})

    def stream(self, method, request):
        body = json.dumps(request).encode()
        connection = self.envd.send("POST", method, struct.pack(">BI", 0, len(body)) + body,
                                    {"Content-Type": "application/connect+json"})
        try:
            yield from messages(connection.getresponse())
        finally:
            connection.close()

    def start(self, line, **more):
        return self.stream("/process.Process/Start",
                           {"process": {"cmd": "/bin/sh", "args": ["-c", line]}, **more})

    def sh(self, line, **more):
        """The stdout, or the error that ended the stream."""
        *events, last = self.start(line, **more)
        return last.get("error") or "".join(
            base64.b64decode(each["event"].get("data", {}).get("stdout", "")).decode()
            for each in events)
