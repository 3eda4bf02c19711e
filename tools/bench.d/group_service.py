"""A job over HTTP, for which a clone is ready, against a plain process."""

import http.client
import json
import time

from contest import HELLO_CODE, HELLO_OUTPUT, BenchError, Group, Measure, Stage, Target
from daemon import Daemon


def start_service(stage: Stage) -> str:
    """Gives its address. It runs until the group ends."""
    return Daemon(stage, "--anonymous", "default").address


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
