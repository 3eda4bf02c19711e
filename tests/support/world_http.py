"""The world's servers that look at requests: an API that takes a key, and a company's proxy."""
import base64
import gzip
import json
import select
import socket
import time
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from urllib.parse import urlsplit

LOGIN = "me:p@ss word"
LOGIN_TOKEN = base64.b64encode(LOGIN.encode()).decode()
BEYOND = "beyond.test"  # only the proxy knows this name


def note_request(log, handler):
    with open(log, "a") as file:
        fields = {name.title(): value for name, value in handler.headers.items()}
        print(json.dumps({"line": handler.requestline, **fields}), file=file)


class Api(SimpleHTTPRequestHandler):
    """A path that ends in /NAME goes to the method do_NAME, if there is one, and else to a file."""
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def begin_chunks(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def do_GET(self):
        note_request("heard", self)
        self.key = self.headers.get("Authorization", "").encode()
        getattr(self, f"do_{urlsplit(self.path).path.split('/')[-1]}", super().do_GET)()

    do_POST = do_HEAD = do_GET

    def do_echo(self):
        self.reply(self.key + self.read_body(), X_Echo=self.key.decode())

    def do_shifted(self):
        self.reply(b" ".join(base64.b64encode(b"x" * count + self.key) for count in range(3)))

    def do_halves(self):
        self.begin_chunks()
        for piece in self.key[:-9], self.key[-9:], b"":
            self.chunk(piece)
            time.sleep(0.3)

    def do_stream(self):
        """It never ends, so its client gets only what was not held back."""
        self.begin_chunks()
        self.chunk(b"data: 1\n\nno newline")
        self.rfile.read(1)

    def do_cut(self):
        self.reply(b"part\n", Content_Length=100)
        self.close_connection = True

    def do_gzip(self):
        self.reply(gzip.compress(self.key), Content_Encoding="gzip")

    def do_away(self):
        self.reply(b"", 307, Location=f"https://other.test:{self.server.server_address[1]}/echo")

    def do_socket(self):
        """Sends a frame, and the key in another once the client has sent a byte."""
        self.wfile.write(b"HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
                         b"\x81\x02hi")
        self.rfile.read(1)
        self.wfile.write(b"\x81%c%s" % (len(self.key), self.key))
        self.close_connection = True


class Upstream(BaseHTTPRequestHandler):
    """Like Squid, it has no CONNECT for port 80, and its error pages quote the request."""
    protocol_version = "HTTP/1.1"
    log_message = Api.log_message
    reply = Api.reply

    def refuses(self, host):
        note_request("asked", self)
        is_port_80 = self.path.endswith(":80")
        if self.headers["Proxy-Authorization"] != f"Basic {LOGIN_TOKEN}" and not is_port_80:
            self.reply(b"", 407)
        elif host not in (BEYOND, "web.test") or is_port_80 or self.path.endswith("/forbidden"):
            self.reply(self.headers.as_bytes(), 403)
        else:
            return False
        return True

    def do_GET(self):
        if not self.refuses(urlsplit(self.path).hostname):
            self.reply(f"{self.path}\n".encode())

    def do_CONNECT(self):
        host, port = self.path.split(":")
        if self.refuses(host):
            return
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", int(port))) as server:
            # A server that speaks first shares a packet with the answer.
            early = server.recv(10) if select.select([server], [], [], 0.2)[0] else b""
            self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n" + early)
            other = {server: self.connection, self.connection: server}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
