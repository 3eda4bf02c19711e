"""Many clients against a service that is killed under them."""
import http.client
import os
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from support.command import MIB
from support.host import private_memory, process_status
from support.service import eventually, shell_job

KILLS = 3
TENANTS = 4
# SQLite's two page caches fill up to 2 MiB each.
MEMORY_SLACK = 6 * MIB

Holdings = namedtuple("Holdings", "descriptors threads memory")


def holdings(service, ready=0):
    """What the daemon holds once it has come to rest, with so many clones ready."""
    eventually(lambda: b"\nmayfly_ready_sandboxes %d\n" % ready in service.get("/metrics").body)
    pid = service.process.pid
    # A monitor that is still dying holds a descriptor.
    eventually(lambda: sum("pidfd" in os.path.realpath(f"/proc/{pid}/fd/{fd}")
                           for fd in os.listdir(f"/proc/{pid}/fd")) <= ready)
    samples = []
    while len(samples) < 6 or len(set(samples[-6:])) > 1:
        samples.append((len(os.listdir(f"/proc/{pid}/fd")), process_status(pid)["Threads"]))
        time.sleep(0.05)
    descriptors, threads = samples[-1]
    return Holdings(descriptors, int(threads), private_memory(pid))


class Load:
    def __init__(self, service):
        self.service = service
        self.results = {}
        self.abandoned = Event()

    def client(self, number):
        return self.service.using(tenant=f"load{number % TENANTS}")

    def insist(self, call):
        while not self.abandoned.is_set():
            try:
                return call()
            except (OSError, http.client.HTTPException):
                time.sleep(0.05)
        raise RuntimeError("the test has ended")

    def run_job(self, number):
        client, key = self.client(number), {"Idempotency-Key": str(number)}
        job = self.insist(lambda: client.submit(shell_job(f"echo {number}"), key))
        self.results[number] = self.insist(lambda: client.result(job))

    def wave(self, numbers, clients, kills=0):
        pool = ThreadPoolExecutor(clients)
        try:
            runs = [pool.submit(self.run_job, number) for number in numbers]
            for kill in range(1, kills + 1):
                eventually(lambda due=len(runs) * kill // (kills + 2):
                           sum(run.done() for run in runs) >= due)
                self.service.kill()
                self.service.start()
            for run in runs:
                run.result()
        except BaseException:
            self.abandoned.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def check_load(service, clients, jobs, ready=0):
    """The kills fall in the first half, so that one daemon lives long enough to show a leak."""
    load = Load(service)
    load.wave(range(jobs // 2), clients, KILLS)
    load.wave(range(jobs // 2, jobs * 5 // 8), clients)
    before = holdings(service, ready)
    load.wave(range(jobs * 5 // 8, jobs), clients)
    after = holdings(service, ready)
    ((reruns,),) = service.sql("SELECT count(*) FROM jobs WHERE starts > 1")
    print(f"{jobs} jobs, {reruns} run again; before {before}, after {after}")

    for number in range(jobs):
        result = load.results[number]
        assert (result["verdict"], result["stdout"]) == ("ok", f"{number}\n"), result
        assert load.client(number).result(result["job_id"]) == result
    assert sorted(job for job, in service.sql("SELECT id FROM jobs")) == sorted(
        result["job_id"] for result in load.results.values())
    assert sum(row["jobs"] for row in service.get("/v1/usage").json()["usage"]) == jobs
    assert service.sql("PRAGMA integrity_check") == [("ok",)]
    assert after.descriptors <= before.descriptors and after.threads <= before.threads
    assert after.memory <= before.memory + MEMORY_SLACK
