"""Runs in a sandbox, on port 8000 of ::1 alone. It answers with the request that it got."""
import json
import socket
import socketserver
from http.server import BaseHTTPRequestHandler

RAW_REPLIES = {
    "/socket": b"HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
               b"Sec-WebSocket-Accept: ok\r\n\r\nearly",
    "/stream": b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n",
    "/moved": b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 302 Moved\r\nLocation: /there\r\n"
              b"Content-Length: 0\r\n\r\n",
    "/junk": b"SSH-2.0-server\r\n",
    "/odd": b"HTTP/1.1 999 Odd\r\n\r\n",
    "/huge": b"HTTP/1.1 200 OK\r\nA: " + b"a" * 100000,
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path in RAW_REPLIES:
            self.wfile.write(RAW_REPLIES[self.path])
            while data := self.rfile.read1():
                self.wfile.write(data.upper())
            return
        if "To" in self.headers:
            self.wfile.write(f"HTTP/1.0 307 Go\r\nLocation: {self.headers['To']}\r\n\r\n".encode())
            return
        size = len(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        body = json.dumps({"line": self.requestline, "size": size, **self.headers}).encode()
        self.send_response(200)
        for name in "Set-Cookie", "Clear-Site-Data", "X-Accel-Redirect", "X-Own":
            self.send_header(name, "a=b")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    do_PUT = do_HEAD = do_PROPFIND = do_GET


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6


if __name__ == "__main__":
    server = Server(("::1", 8000), Handler)
    open("listening", "w").close()
    server.serve_forever()
