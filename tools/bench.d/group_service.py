"""A job over HTTP, for which a clone is ready, against a plain process."""

import http.client
import json
import subprocess
import time
from urllib.parse import urlsplit

from contest import HELLO_CODE, HELLO_OUTPUT, BenchError, Group, Measure, Stage, Target


def start_service(stage: Stage) -> str:
    """Gives its address. It runs until the group ends."""
    log = stage.folder / "service.log"
    with log.open("wb") as sink:
        service = subprocess.Popen(
            [stage.mayfly, "serve", "--listen", "127.0.0.1:0", "--anonymous", "default"],
            stderr=sink, env=stage.environment)
    stage.endings.callback(service.wait)
    stage.endings.callback(service.terminate)
    while "\n" not in log.read_text() and service.poll() is None:
        time.sleep(0.05)
    if service.poll() is not None:
        raise BenchError(f"the service did not start: {log.read_text()}")
    return urlsplit(str(json.loads(log.read_text().splitlines()[0])["url"])).netloc


def job_request(address: str) -> Measure:
    job = json.dumps({"lang": "python", "code": HELLO_CODE}).encode()

    def request() -> float:
        start = time.perf_counter()
        connection = http.client.HTTPConnection(address)
        connection.request("POST", "/v1/jobs?wait=true", job)
        reply = connection.getresponse().read()
        seconds = time.perf_counter() - start
        connection.close()
        if HELLO_OUTPUT not in reply:
            raise BenchError(f"the service did not run the job: {reply!r}")
        return seconds

    return request


def contenders(stage: Stage) -> dict[str, Measure]:
    plain = stage.timed("/usr/bin/python3", stage.hello_script(), expect=HELLO_OUTPUT)
    return {"no sandbox": plain, "HTTP": job_request(start_service(stage))}


GROUP = Group("a one-line Python job, on a new connection", contenders,
              targets=(Target("HTTP", "no sandbox", 1.0),), rounds=30)
