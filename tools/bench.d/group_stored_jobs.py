"""Whether calls cost more as the service stores more jobs."""

import time

from contest import Group, Measure, Stage, Target
from daemon import Daemon

STATES = ("queued", "running", "done", "pending_approval")


def calls(stage: Stage, count: int) -> Measure:
    daemon = Daemon(stage, "--isolation", "container", home=stage.folder / f"stored-{count}")
    client = daemon.tenant("acme")
    daemon.store_jobs(client, count)

    def measure() -> float:
        start = time.perf_counter()
        job = f"/v1/jobs/{client.run({'command': 'true'})['job_id']}"
        for path in (job, "/v1/jobs", "/v1/usage", *(f"/v1/jobs?state={each}" for each in STATES)):
            client.call("GET", path)
        client.call("DELETE", job)
        return time.perf_counter() - start

    return measure


def contenders(stage: Stage) -> dict[str, Measure]:
    return {"100,000": calls(stage, 100_000), "1,000,000": calls(stage, 1_000_000)}


GROUP = Group("running, reading, listing and deleting a job, among so many stored", contenders,
              targets=(Target("1,000,000", "100,000", 2),), rounds=15, starts_guests=False,
              outside_rig=True)
