"""Whether calls cost more as the service holds more sandboxes."""

import time

from contest import Group, Measure, Stage, Target
from daemon import Daemon

SMALL = {"memory": "16M", "disk": "16M"}


def calls(stage: Stage, count: int) -> Measure:
    daemon = Daemon(stage, "--isolation", "container", "--host-memory", "16G",
                    home=stage.folder / f"sandboxes-{count}")
    for owner in range(count // 10):
        other = daemon.tenant(f"other{owner}")
        for _ in range(10):
            other.call("POST", "/v1/sandboxes", SMALL)
    client = daemon.tenant("acme")

    def measure() -> float:
        start = time.perf_counter()
        box = "/v1/sandboxes/" + client.call("POST", "/v1/sandboxes", SMALL)["id"]
        client.run({"command": "true"}, f"{box}/exec")
        client.call("GET", box)
        client.call("GET", "/v1/sandboxes")
        client.call("DELETE", box)
        return time.perf_counter() - start

    return measure


def contenders(stage: Stage) -> dict[str, Measure]:
    return {"30": calls(stage, 30), "300": calls(stage, 300)}


GROUP = Group("creating, using, listing and removing a sandbox, among so many", contenders,
              targets=(Target("300", "30", 2),), rounds=15, starts_guests=False, outside_rig=True)
