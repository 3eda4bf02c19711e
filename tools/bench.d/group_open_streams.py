"""What clients that follow processes cost the daemon."""

from contextlib import ExitStack, closing

from contest import BenchError, Group, Measure, Stage, Target
from daemon import Daemon

BUDGET_MIB = 50.0
SANDBOXES, STREAMS_EACH = 4, 50


def contenders(stage: Stage) -> dict[str, Measure]:
    daemon = Daemon(stage, "--isolation", "container")
    client = daemon.tenant("acme")
    streams = []
    for _ in range(SANDBOXES):
        box = "/v1/sandboxes/" + client.call("POST", "/v1/sandboxes", {})["id"]
        for _ in range(STREAMS_EACH):
            job = client.call("POST", f"{box}/processes", {"command": "seq 20000; sleep 1000"})
            streams.append(f"{box}/processes/{job['pid']}/events")

    def peak() -> float:
        with ExitStack() as stack:
            for path in streams:
                reply = stack.enter_context(closing(client.send("GET", path))).getresponse()
                if not any(b"20000" in line for line in reply):
                    raise BenchError(f"{path} got {reply.status}, and not the output")
                stack.callback(reply.close)
        return daemon.peak_mib()

    return {"daemon": peak, "budget": lambda: BUDGET_MIB}


GROUP = Group("the service's peak memory with 200 open streams", contenders,
              targets=(Target("daemon", "budget", 1),), rounds=1, unit="MiB", starts_guests=False,
              outside_rig=True)
