"""Many VMs in a row, on a host that sleeps while it creates each."""

from contest import Group, Measure, Stage, Target
from group_service import job_request, start_service
from slow_kernel import BATCH_JOBS, long_batch, with_and_without

REQUESTS = 25
WARMING_REQUESTS = 8
SLEEP_MS = 20


def contenders(stage: Stage) -> dict[str, Measure]:
    request = job_request(start_service(stage))

    def steady_load() -> float:
        """Each request follows the last one's answer. The first use up what was made in a lull."""
        seconds = [request() for _ in range(WARMING_REQUESTS + REQUESTS)]
        return sum(seconds[WARMING_REQUESTS:])

    return with_and_without("create_ms", SLEEP_MS,
                            {"batch": long_batch(stage), "HTTP": steady_load})


GROUP = Group(f"{BATCH_JOBS} jobs or {REQUESTS} requests, with {SLEEP_MS} ms of sleep in each "
              "VM's creation", contenders, rounds=1,
              targets=(Target("batch, slowed", "batch", 1.1), Target("HTTP, slowed", "HTTP", 1.1)))
