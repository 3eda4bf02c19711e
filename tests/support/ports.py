"""Starts dev_server.py in a sandbox, and calls it."""
import json
from urllib.request import ProxyHandler, Request, build_opener

from support.paths import ROOT

DEV_SERVER = ROOT / "tests/support/dev_server.py"
AWAIT_SERVER = "until [ -e listening ]; do sleep 0.1; done"
SERVE = f"(python3 dev_server.py >/dev/null 2>&1 &); {AWAIT_SERVER}"
FILES = {"dev_server.py": DEV_SERVER.read_text()}


def fetch(url, headers=None):
    """What the server says that it got."""
    with build_opener(ProxyHandler({})).open(Request(url, headers=headers or {})) as reply:
        return json.load(reply)


def open_websocket(client, path):
    """Returns the connection as a file, once the server's first bytes have come."""
    stream = client.connect().makefile("rwb", buffering=0)
    fields = {**client.headers, "Host": "localhost", "Upgrade": "websocket",
              "Connection": "Upgrade"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    stream.write(f"GET {path} HTTP/1.1\r\n{lines}\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\nearly"):
        head += (byte := stream.read(1))
        assert byte, head
    assert head.startswith(b"HTTP/1.1 101 ") and b"Sec-WebSocket-Accept: ok" in head
    return stream
