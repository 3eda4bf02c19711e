"""Starts `mayfly serve` and talks to it."""
import http.client
import json
import signal
import socket
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest


def eventually(check):
    """Calls `check` until it gives something true, and returns that. The hang guard ends it."""
    while not (outcome := check()):
        time.sleep(0.05)
    return outcome


def shell_job(code, **settings):
    return {"lang": "sh", "code": code, **settings}


FOREVER = shell_job("echo started; sleep 1000", timeout="1h")


class Reply:
    def __init__(self, response):
        self.status = response.status
        self.headers = response.headers
        self.body = response.read()

    def json(self, status=200):
        """Checks the status, and returns the parsed body."""
        assert self.status == status, self.body[:2000]
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)

    def refused(self, status, code):
        """Checks that this is that error, and returns its message."""
        error = self.json(status)["error"]
        assert error["code"] == code, error
        if status in (429, 503):
            assert int(self.headers["Retry-After"]) > 0
        return error["message"]


class Client:
    """Makes a connection for each request. `address` is a socket's path, or (host, port)."""

    def __init__(self, address, headers=None):
        self.address = address
        self.headers = headers or {}

    def using(self, token=None, tenant=None):
        named = {"Authorization": token and f"Bearer {token}", "Mayfly-Tenant": tenant}
        return self.with_headers({name: value for name, value in named.items() if value})

    def with_headers(self, headers):
        return Client(self.address, {**self.headers, **headers})

    def connect(self):
        """A bare socket to the service."""
        stream = socket.socket(socket.AF_UNIX if isinstance(self.address, str) else socket.AF_INET)
        try:
            stream.connect(self.address)
        except OSError:
            stream.close()
            raise
        return stream

    def send(self, method, path, body=None, headers=None):
        """Returns the connection, with its response unread. A dict or list is sent as JSON."""
        connection = http.client.HTTPConnection("localhost")
        connection.sock = self.connect()
        if isinstance(body, (dict, list)):
            body = json.dumps(body).encode()
        connection.request(method, path, body, {**self.headers, **(headers or {})})
        return connection

    def request(self, method, path, body=None, headers=None):
        connection = self.send(method, path, body, headers)
        try:
            return Reply(connection.getresponse())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.request("POST", path, body, headers)

    def put(self, path, body=None, headers=None):
        return self.request("PUT", path, body, headers)

    def delete(self, path):
        return self.request("DELETE", path)

    def run(self, job):
        """The job's result."""
        return self.post("/v1/jobs?wait=true", job).json()

    def submit(self, job, headers=None):
        """The job's id."""
        return self.post("/v1/jobs", job, headers).json(202)["job_id"]

    def state(self, job_id):
        return self.get(f"/v1/jobs/{job_id}").json()["state"]

    def await_state(self, job_id, state):
        eventually(lambda: self.state(job_id) == state)
        return job_id

    def occupy(self, **settings):
        """The id of a job that has started, and runs until it is cancelled."""
        job_id = self.submit({**FOREVER, **settings})
        assert next(self.events(job_id)) == ("stdout", {"text": "started\n"})
        return job_id

    def result(self, job_id):
        """Waits for it."""
        return self.get(f"/v1/jobs/{job_id}?wait=true").json()["result"]

    def events(self, job_id):
        return self.stream(f"/v1/jobs/{job_id}/events")

    def stream(self, path):
        """Yields the name and the data of each server-sent event."""
        connection = self.send("GET", path)
        try:
            response = connection.getresponse()
            assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
            for line in response:
                field, _, value = line.decode().rstrip("\n").partition(": ")
                if field == "event":
                    name = value
                elif field == "data":
                    yield name, json.loads(value)
        finally:
            connection.close()


class Service(Client):
    """A daemon, and a client of its Unix socket. `tcp` is a client of its port, at `url`."""

    def __init__(self, mayfly, folder, options, through=()):
        super().__init__(str(folder / "socket"))
        self.mayfly = mayfly
        self.options = options
        self.through = through
        self.log_path = folder / "log"
        self.start()

    def start(self):
        """Starts it, or starts it again with `options`. The port changes."""
        with open(self.log_path, "wb") as log:
            self.process = self.mayfly.popen("serve", "--socket", self.address,
                                             "--listen", "127.0.0.1:0", self.options, stderr=log,
                                             through=self.through)
        self.url = self.await_event("listening")["url"]
        self.tcp = Client(("127.0.0.1", urlsplit(self.url).port))

    def log(self):
        return [json.loads(line) for line in self.log_path.read_text().split("\n")[:-1]]

    def await_event(self, name):
        def find():
            assert self.process.poll() in (None, 0), self.log_path.read_text()
            return next((record for record in self.log() if record["event"] == name), None)
        return eventually(find)

    def token(self, tenant, role="user", *options):
        done = self.mayfly("token", "add", tenant, "--role", role, *options)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def tenant(self, name, role="user"):
        """A client on TCP with a new token."""
        return self.tcp.using(token=self.token(name, role))

    def database(self):
        return closing(sqlite3.connect(self.mayfly.home / "service/service.db", timeout=60,
                                       isolation_level=None))

    def sql(self, statement, *values):
        with self.database() as database:
            return database.execute(statement, values).fetchall()

    def traces(self, secret):
        """The files that hold the secret, among the service's, the held jobs' and the logs."""
        patterns = ("service/*.db*", "service/re*/*", "approvals/*", "audit*.jsonl")
        files = [file for pattern in patterns for file in self.mayfly.home.glob(pattern)]
        return [file.name for file in [*files, self.log_path]
                if secret.encode() in file.read_bytes()]

    def reload(self, policy):
        """Replaces the policy, and returns the event that the log has for that."""
        def outcomes():
            return [each["event"] for each in self.log() if "policy_reload" in each["event"]]
        count = len(outcomes())
        (self.mayfly.folder / "policy.json").write_text(json.dumps(policy))
        self.process.send_signal(signal.SIGHUP)
        return eventually(lambda: outcomes()[count:])[0]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Stops it without waiting for its jobs, and returns its exit code."""
        self.process.send_signal(signal.SIGTERM)
        self.process.send_signal(signal.SIGINT)
        return self.process.wait()


@pytest.fixture
def serve(mayfly):
    """serve(*options, isolation="container", policy=None, mayfly=mayfly, through=()): a Service.

    It has the run's shared state folder, for the images and templates, with a new database."""
    services = []

    def start(*options, isolation="container", policy=None, mayfly=mayfly, through=()):
        for pattern in ("service/service.db*", "service/re*/*", "meters/*", "approvals/*.request",
                        "approvals/*.job"):
            for stale in mayfly.home.glob(pattern):
                stale.unlink(missing_ok=True)
        if policy is not None:
            (mayfly.folder / "policy.json").write_text(json.dumps(policy))
            options += ("--policy", "policy.json")
        # tmp_path can be too long for a socket.
        place = Path(tempfile.mkdtemp(dir=folder))
        services.append(Service(mayfly, place, ["--isolation", isolation, *options], through))
        return services[-1]

    with tempfile.TemporaryDirectory() as folder:
        yield start
        endings = [(each.stop(), each.log_path) for each in services if each.process.poll() is None]
        for code, log in endings:
            assert code == 0, log.read_text()[-2000:]
