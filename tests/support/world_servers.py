"""Runs in new network and mount namespaces, and fills them with the servers that world.py lists."""
import ctypes
import hashlib
import http.server
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import sys
import threading
from pathlib import Path

from support.world_http import Api, Upstream

PUBLIC, PUBLIC_6, PRIVATE = "203.0.113.10", "2001:db8::10", "10.1.2.3"
FAR, FAR_6 = "198.51.100.7", "2001:db8:1::7"
ZONE = {
    "far.test": [FAR],
    "web.test": [PUBLIC], "other.test": [PUBLIC], "a.pool.test": [PUBLIC], "pool.test": [PUBLIC],
    "six.test": [PUBLIC_6], "inside.test": [PRIVATE], "loop.test": ["127.0.0.1"],
    "mapped.test": ["::ffff:127.0.0.1"], "mixed.test": [PRIVATE, PUBLIC],
}
HTTP, TLS, ECHO, DIGEST, SINK, SOURCE = 80, 443, 7000, 7001, 7002, 7003
API, PLAIN_API, UPSTREAM = 8443, 8000, 3128
CLONE_NEWNET = 0x40000000


def note(log, line):
    with open(log, "a") as file:
        print(line, file=file)


class Names(socketserver.BaseRequestHandler):
    def handle(self):
        query, reply_to = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        note("queries", name)
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        found = [socket.inet_pton(family, address) for address in ZONE.get(name, [])
                 if (":" in address) == (kind != 1)]
        head = struct.pack("!5H", 0x8180 if name in ZONE else 0x8183, 1, len(found), 0, 0)
        records = [struct.pack("!3HIH", 0xc00c, kind, 1, 0, len(data)) + data for data in found]
        reply_to.sendto(query[:2] + head + query[12:at + 5] + b"".join(records),
                        self.client_address)


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/away":
            self.send_response(302)
            self.send_header("Location", "http://other.test/hello")
            self.send_header("Content-Length", "0")
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)


class Digest(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(hashlib.sha256(self.rfile.read()).hexdigest().encode())


class Sink(socketserver.StreamRequestHandler):
    def handle(self):
        note("sunk", len(self.rfile.read()))


class Source(socketserver.BaseRequestHandler):
    def handle(self):
        while True:
            self.request.sendall(bytes(65536))


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 512

    def verify_request(self, request, _):
        note("reached", request.getsockname()[0].removeprefix("::ffff:"))
        return True

    def handle_error(self, *_):
        pass


def set_up():
    Path("hosts").write_text(f"127.0.0.1 localhost\n{PUBLIC} Listed.Test # a comment\n")
    Path("resolv.conf").write_text("nameserver 127.0.0.1\nsearch corp.test\n")
    Path("hello").write_text("hello\n")
    subprocess.run(["sh", "-ec", f"""
        mount --bind hosts /etc/hosts
        mount --bind resolv.conf /etc/resolv.conf
        ip link set lo up
        for address in {PUBLIC} {PRIVATE} {PUBLIC_6}; do ip address add $address dev lo; done
        openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=web.test \\
            -addext subjectAltName=DNS:web.test,DNS:other.test,IP:{PUBLIC} \\
            2>/dev/null"""], check=True)


def serve(server):
    threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()


def start_far_host():
    """Runs in a thread, which alone moves to the other host's namespace."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    near = f"nsenter --target {os.getpid()} --net"
    subprocess.run(["sh", "-ec", f"""
        ip link add far type veth peer name near netns {os.getpid()}
        ip address add {FAR}/24 dev far
        ip address add {FAR_6}/64 dev far nodad
        {near} ip address add 198.51.100.1/24 dev near
        {near} ip address add 2001:db8:1::1/64 dev near nodad
        ip link set far up
        {near} ip link set near up"""], check=True)
    serve(Server(("::", ECHO), Echo))


def main():
    set_up()
    far_host = threading.Thread(target=start_far_host)
    far_host.start()
    far_host.join()
    handlers = {HTTP: Web, TLS: Web, ECHO: Echo, DIGEST: Digest, SINK: Sink, SOURCE: Source,
                API: Api, PLAIN_API: Api, UPSTREAM: Upstream}
    servers = {port: Server(("::", port), handler) for port, handler in handlers.items()}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    for port in TLS, API:
        servers[port].socket = context.wrap_socket(servers[port].socket, server_side=True,
                                                   do_handshake_on_connect=False)
    for server in [*servers.values(), socketserver.UDPServer(("127.0.0.1", 53), Names)]:
        serve(server)
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
