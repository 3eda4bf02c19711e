"""A `mayfly serve` with a state folder of its own, and clients with tokens."""

import http.client
import json
import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from contest import BenchError, Stage

Json = dict[str, Any]


class Daemon:
    """It runs until the group ends. `home` replaces the stage's state folder."""

    def __init__(self, stage: Stage, *options: str | Path, home: Path | None = None) -> None:
        self._mayfly = stage.mayfly
        self._options = options
        self._environment = stage.environment | ({"MAYFLY_HOME": str(home)} if home else {})
        self._log = Path(tempfile.mkdtemp(dir=stage.folder), "log")
        self.address = "127.0.0.1:0"
        self.start()
        stage.endings.callback(self.stop)

    def start(self) -> None:
        """A second start keeps the first one's port."""
        with self._log.open("wb") as sink:
            self.process = subprocess.Popen(
                [self._mayfly, "serve", "--listen", self.address, "--drain-timeout", "1s",
                 *self._options], stderr=sink, env=self._environment)
        while not (found := re.search(r'"url": "([^"]+)"', self._log.read_text())):
            if self.process.poll() is not None:
                raise BenchError(f"the service did not start: {self._log.read_text()}")
            time.sleep(0.05)
        self.address = urlsplit(found[1]).netloc

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()
        for sandbox in json.loads(self._command("ps", "--json", "--all-tenants")):
            self._command("rm", "--tenant", sandbox["tenant"], sandbox["id"])

    def _command(self, *words: str) -> str:
        return subprocess.run([self._mayfly, *words], env=self._environment, text=True,
                              stdout=subprocess.PIPE).stdout

    def tenant(self, name: str, *options: str) -> "Client":
        return Client(self.address, self._command("token", "add", name, *options).strip())

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def store_jobs(self, client: "Client", count: int) -> None:
        """Copies the row of one finished job, since running a million would take hours."""
        model = client.run({"command": "true"})["job_id"]
        self.stop()
        path = Path(self._environment["MAYFLY_HOME"], "service/service.db")
        with closing(sqlite3.connect(path)) as database, database:
            columns = ", ".join(row[1] for row in database.execute("PRAGMA table_info(jobs)")
                                if row[1] not in ("number", "id"))
            database.execute(
                "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT ?) "
                f"INSERT INTO jobs (id, {columns}) SELECT printf('%016x', n), {columns} "
                "FROM copies, jobs WHERE id = ?", (count - 1, model))
        self.start()


@dataclass(frozen=True)
class Client:
    address: str
    token: str

    def send(self, method: str, path: str, body: Json | bytes | None = None,
             headers: dict[str, str] = {}) -> http.client.HTTPConnection:
        """Leaves the reply unread."""
        connection = http.client.HTTPConnection(self.address)
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                           {"Authorization": f"Bearer {self.token}", **headers})
        return connection

    def call(self, method: str, path: str, body: Json | None = None,
             headers: dict[str, str] = {}) -> Json:
        """For a request that must succeed."""
        with closing(self.send(method, path, body, headers)) as connection:
            reply = connection.getresponse()
            content = reply.read()
        if reply.status >= 300:
            raise BenchError(f"{method} {path} got {reply.status}: {content[:500]!r}")
        return dict(json.loads(content or "{}"))

    def run(self, job: Json, route: str = "/v1/jobs") -> Json:
        """For a job that must end as `ok`."""
        result = self.call("POST", f"{route}?wait=true", job)
        if result["verdict"] != "ok":
            raise BenchError(f"a job ended as {result['verdict']}: {result['message']}")
        return result
