"""Whether each microVM job gets one result, though the service is killed again and again."""

import http.client
import time
from concurrent.futures import ThreadPoolExecutor

from contest import BenchError, Group, Measure, Stage, Target
from daemon import Daemon

JOBS = 1000
KILLS = 10
CLIENTS = 16
RETRIES = 600


def count_results(stage: Stage) -> int:
    daemon = Daemon(stage, "-j", "8", "--memory", "64M", "--disk", "16M")
    client = daemon.tenant("killed")

    def run(number: int) -> str:
        job = {"command": ["echo", str(number)]}
        for _ in range(RETRIES):
            try:
                result = client.call("POST", "/v1/jobs?wait=true", job,
                                     {"Idempotency-Key": str(number)})
            except (OSError, http.client.HTTPException):
                time.sleep(0.1)
                continue
            if (result["verdict"], result["stdout"]) != ("ok", f"{number}\n"):
                raise BenchError(f"job {number} has a wrong result: {result}")
            return str(result["job_id"])
        raise BenchError("the service did not come back")

    with ThreadPoolExecutor(CLIENTS) as pool:
        runs = [pool.submit(run, number) for number in range(JOBS)]
        for kill in range(1, KILLS + 1):
            runs[JOBS * kill // (KILLS + 1)].result()
            daemon.kill()
            daemon.start()
        ids = {each.result() for each in runs}
    billed = sum(row["jobs"] for row in client.call("GET", "/v1/usage")["usage"])
    listed = client.call("GET", f"/v1/jobs?limit={JOBS}")["jobs"]
    if len(ids) != JOBS or {job["job_id"] for job in listed} != ids:
        raise BenchError("the service lists other jobs than those that it answered for")
    return int(billed)


def contenders(stage: Stage) -> dict[str, Measure]:
    results = count_results(stage)  # once, since no round needs warming
    return {"results": lambda: results, "jobs": lambda: JOBS}


GROUP = Group(f"results stored under `serve -j 8`, through {KILLS} kills", contenders,
              targets=(Target("results", "jobs", 1),), rounds=1, unit="jobs")
