"""One tenant that does all it can to the service at once, beside one that only runs small jobs."""

import http.client
import multiprocessing
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from contest import BenchError, Stage
from daemon import Client, Daemon, Json

MANUAL = Path(__file__).resolve().parents[2] / "docs/tenants.md"
STORED_JOBS = 1_000_000
JOBS = 200
BUILD_UP_SECONDS = 8
PAUSE_SECONDS = 0.05
MIB = 1 << 20

FLOOD = "head -c 67108864 /dev/zero; head -c 67108864 /dev/zero >&2"
LOUD_JOB = {"command": FLOOD, "memory": "16M", "max_output": "64M"}


def attempt(client: Client, method: str, path: str, body: Json | bytes | None = None) -> None:
    """Any answer will do, a refusal too."""
    with closing(client.send(method, path, body)) as connection:
        reply = connection.getresponse()
        while reply.read(MIB):
            continue


def abuses(client: Client, box: str) -> Iterator[Callable[[], object]]:
    """Each is done again and again, on a thread of its own."""
    def hold(path: str, method: str, headers: dict[str, str]) -> None:
        with closing(client.send(method, path, None, headers)):
            time.sleep(30)

    def store_and_delete() -> None:
        job = client.call("POST", "/v1/jobs", LOUD_JOB)["job_id"]
        attempt(client, "GET", f"/v1/jobs/{job}?wait=true")
        attempt(client, "DELETE", f"/v1/jobs/{job}")

    def create_large() -> None:
        attempt(client, "POST", "/v1/sandboxes", large_env)
        time.sleep(5)

    def run_cases(count: int) -> None:
        attempt(client, "POST", "/v1/jobs?wait=true",
                {"command": "true", "cases": [{"expected_stdout": ""}] * count})

    disks = iter(range(1_000_000_001, 2_000_000_000))
    large_env = {"memory": "64M", "env": {f"V{n}": "x" * 100_000 for n in range(500)}}
    fusion = {"language": "bash", "code": FLOOD}
    yield from [store_and_delete] * 12
    yield from [lambda: attempt(client, "POST", "/run_code", fusion)] * 4
    yield from [lambda: hold(f"{box}/files/big", "GET", {})] * 19
    yield from [lambda: hold("/v1/jobs", "POST", {"Content-Length": str(60 * MIB)})] * 30
    yield from [lambda: attempt(client, "GET", "/v1/jobs?state=running")] * 8
    # The policy denies the first, so the others are the most that it allows.
    yield from [partial(run_cases, count) for count in (10_000, 1000, 1000)]
    yield from [lambda: attempt(client, "POST", f"{box}/exec", {"command": "sleep 50"})] * 2
    yield lambda: attempt(client, "POST", "/v1/jobs?wait=true",
                          {"command": "true", "disk": next(disks)})
    yield create_large


def abuse(client: Client, box: str) -> None:
    def repeat(deed: Callable[[], object]) -> None:
        while True:
            with suppress(OSError, http.client.HTTPException, BenchError):
                deed()
            time.sleep(PAUSE_SECONDS)

    os.nice(10)  # its client would be on another machine
    attempt(client, "POST", f"{box}/exec", {"command": "yes >/dev/null &"})
    for deed in abuses(client, box):
        threading.Thread(target=repeat, args=[deed]).start()
    threading.Event().wait()


class Neighbours:
    """A service at the container level, under the policy that the manual recommends."""

    def __init__(self, stage: Stage) -> None:
        folder = Path(tempfile.mkdtemp(dir=stage.folder))
        policy = re.search(r'```json\n(\{"tenants".*?)```', MANUAL.read_text(), re.DOTALL)
        if not policy:
            raise BenchError(f"{MANUAL} no longer recommends a policy")
        (folder / "policy.json").write_text(policy[1])
        self.daemon = Daemon(stage, "--isolation", "container", "-j", "8",
                             "--policy", folder / "policy.json", home=folder / "home")
        self._quiet, self._loud = self.daemon.tenant("quiet"), self.daemon.tenant("loud")
        self.daemon.store_jobs(self._loud, STORED_JOBS)

    def slowest_in_a_hundred(self) -> float:
        """The quiet tenant's latency at the 99th percentile. All its jobs must succeed."""
        seconds = []
        for _ in range(JOBS):
            start = time.perf_counter()
            self._quiet.run({"lang": "python", "code": "print(1)", "memory": "128M"})
            seconds.append(time.perf_counter() - start)
        return sorted(seconds)[JOBS * 99 // 100 - 1]

    def _clear(self) -> None:
        for state in ("queued", "running"):
            while jobs := self._loud.call("GET", f"/v1/jobs?state={state}")["jobs"]:
                for job in jobs:
                    attempt(self._loud, "DELETE", f"/v1/jobs/{job['job_id']}")
        for sandbox in self._loud.call("GET", "/v1/sandboxes")["sandboxes"]:
            attempt(self._loud, "DELETE", f"/v1/sandboxes/{sandbox['id']}")

    @contextmanager
    def abused(self) -> Iterator[None]:
        box = "/v1/sandboxes/" + self._loud.call("POST", "/v1/sandboxes", {"memory": "256M"})["id"]
        self._loud.run({"command": "head -c 60000000 /dev/zero >big"}, f"{box}/exec")
        with ExitStack() as ending:
            ending.callback(self._clear)
            process = multiprocessing.get_context("fork").Process(target=abuse,
                                                                  args=(self._loud, box))
            process.start()
            ending.callback(process.join)
            ending.callback(process.kill)
            time.sleep(BUILD_UP_SECONDS)
            yield
            if not process.is_alive():
                raise BenchError("the loud tenant's client stopped early")
