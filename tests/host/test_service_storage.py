"""What the service stores: how it is counted and bounded, its files, and the cost of much of it."""
import json
import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

from support.command import KIB, MIB
from support.disks import blocks_under
from support.host import read_proc
from support.paths import ROOT
from support.service import FOREVER, Reply, eventually, shell_job
from support.service_sandboxes import Box, tidy  # noqa: F401


def quotas(**each):
    return {"tenants": {"*": each, "other": {}}}


def loud(size, **settings):
    return shell_job(f"yes | head -c {size}", **settings)


def states(client, jobs):
    return [client.state(job) for job in jobs]


def counted(service):
    return service.sql("SELECT sum(bytes) FROM storage")[0][0]


def part_files(service):
    return sorted(file.name for file in service.mayfly.home.glob("service/re*/*"))


def let_others_pass(service):
    """By the time that this returns, a job that could start has."""
    assert service.tenant("other").run(shell_job(""))["verdict"] == "ok"


def test_queued_jobs_wait_while_their_tenant_is_past_max_storage(serve):
    service = serve("-j", 4, policy=quotas(max_storage="1M"))
    running = service.occupy()
    jobs = [service.submit(loud(MIB)) for _ in range(3)]
    let_others_pass(service)
    assert states(service, jobs) == ["queued"] * 3
    service.delete(f"/v1/jobs/{running}")
    service.result(jobs[0])
    service.kill()
    service.start()
    for number, job in enumerate(jobs):
        assert len(service.result(job)["stdout"]) == MIB
        let_others_pass(service)
        assert set(states(service, jobs[number + 1:])) <= {"queued"}
        service.delete(f"/v1/jobs/{job}")


def test_jobs_run_together_as_far_as_their_largest_results_fit(serve):
    service = serve("-j", 4, "--max-output", "1M", policy=quotas(max_storage="120M"))
    jobs = [service.occupy(), service.occupy(), service.submit(FOREVER)]
    let_others_pass(service)
    assert states(service, jobs) == ["running", "running", "queued"]
    service.delete(f"/v1/jobs/{jobs[0]}")
    service.await_state(jobs[2], "running")


def test_no_result_is_larger_than_was_promised(serve):
    service = serve("--max-output", "4M")
    service.run({"lang": "python", "code": """import os
open("out/file", "wb").write(bytes(16_000_000))
for fd in 1, 2:
    os.write(fd, b"\\xff" + bytes(4_000_000))"""})
    ((stored, promised),) = service.sql("SELECT stored_bytes, max_result_bytes FROM jobs")
    assert promised * 0.7 < stored <= promised


def test_execs_wait_for_max_storage_too(serve):
    service = serve(policy=quotas(max_storage="1M"))
    box = Box.create(service)
    first, second, third = (service.post(f"{box.path}/exec?wait=false", job).json(202)["job_id"]
                            for job in (FOREVER, loud(MIB), loud(MIB)))
    service.await_state(first, "running")
    service.delete(f"/v1/jobs/{first}")
    service.result(second)
    let_others_pass(service)
    assert service.state(third) == "queued"
    service.delete(f"/v1/jobs/{second}")
    assert service.result(third)["verdict"] == "ok"


def test_a_queue_that_is_itself_past_a_lowered_quota_still_moves(serve):
    service = serve("-j", 1, policy={})
    running = service.tenant("other").occupy()
    jobs = [service.submit(shell_job("#" * 100_000)) for _ in range(2)]
    service.reload(quotas(max_storage="10K"))
    service.using(tenant="other").delete(f"/v1/jobs/{running}")
    for job in jobs:
        assert service.result(job)["verdict"] == "ok"
        service.delete(f"/v1/jobs/{job}")


def test_what_is_counted_is_what_the_disk_gives(serve):
    service = serve("-j", 1)
    folder = service.mayfly.home / "service"

    def taken():
        service.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return blocks_under(folder), counted(service)

    service.occupy()
    for size, count in [(0, 200), (2000, 100), (40_000, 20), (300_000, 5)]:
        before = taken()
        for number in range(count):
            service.submit(shell_job("#" * size), {"Idempotency-Key": f"{size} {number}"})
        real, said = (after - earlier for after, earlier in zip(taken(), before))
        assert real * 0.95 <= said <= real * 1.4, size


def run_code(client, code):
    return client.send("POST", "/run_code", {"language": "bash", "code": code})


def test_run_code_waits_for_max_queued_with_nothing_stored(serve):
    service = serve("-j", 2, policy=quotas(max_running=1, max_queued=2))
    running = service.occupy()
    calls = [run_code(service, f"echo {number}") for number in range(8)]
    eventually(lambda: service.sql("SELECT count(*) FROM jobs") == [(3,)])
    let_others_pass(service)
    assert service.sql("SELECT count(*) FROM jobs WHERE tenant = 'default'") == [(3,)]
    calls.pop().close()
    service.delete(f"/v1/jobs/{running}")
    assert [Reply(call.getresponse()).json()["run_result"]["stdout"] for call in calls] == [
        f"{number}\n" for number in range(7)]


def test_run_code_waits_for_max_storage_until_there_is_room_or_the_service_stops(serve):
    service = serve(policy=quotas(max_storage="1M"))
    for ending in ("room", "stop"):
        large = service.run(loud(MIB))["job_id"]
        call = run_code(service, "echo waiting-secret")
        let_others_pass(service)
        assert service.traces("waiting-secret") == []
        if ending == "room":
            service.delete(f"/v1/jobs/{large}")
            assert Reply(call.getresponse()).json()["status"] == "Success"
            too_large = Reply(run_code(service, "#" * 2 * MIB).getresponse()).json()
            assert too_large["status"] == "SandboxError" and "max_storage" in too_large["message"]
            eventually(lambda: not service.traces("waiting-secret"))
    service.process.terminate()
    assert "stopping" in Reply(call.getresponse()).refused(503, "unavailable")
    assert service.process.wait() == 0


def test_a_tenant_that_writes_a_large_result_holds_up_no_other(serve):
    service = serve("-j", 2)
    slow, other = service.tenant("slow"), service.tenant("other")
    results = service.mayfly.home / "service/results"
    results.mkdir(exist_ok=True, mode=0o700)
    job = slow.submit(shell_job("yes | head -c 1000000; echo >&2; sleep 1000", timeout="1h"))
    next(name for name, _ in slow.events(job) if name == "stderr")
    os.mkfifo(results / f"{job}.json")  # Opening it blocks, as a very slow disk would.
    cancelling = slow.send("DELETE", f"/v1/jobs/{job}")
    eventually((results / f"{job}.stdout").exists)
    done = other.run(loud(MIB))
    assert other.delete(f"/v1/jobs/{done['job_id']}").status == 204
    assert slow.state(job) == "running"
    (results / f"{job}.json").read_bytes()
    assert Reply(cancelling.getresponse()).json()["state"] == "done"


def test_large_parts_are_files_that_go_with_their_job(serve):
    service = serve("-j", 1)
    running = service.occupy()
    job = service.submit(shell_job("yes $((6 * 7))-out | head -c 200000 # in" + "-code" * 20000))
    assert service.traces("in-code") == [job]
    service.delete(f"/v1/jobs/{running}")
    service.result(job)
    assert service.traces("in-code") == []
    assert sorted(service.traces("42-out")) == [f"{job}.json", f"{job}.stdout"]
    assert {file.stat().st_mode & 0o077 for file in service.mayfly.home.glob("service/**/*")} == {0}
    service.delete(f"/v1/jobs/{job}")
    assert part_files(service) == []


def test_parts_of_any_size_come_back_whole(serve):
    service = serve()
    for size in (64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 128 * KIB):
        text = "".join(f"{number:7}\n" for number in range(size // 8 + 1))[:size]
        result = service.run(shell_job("cat", stdin=text))
        events = list(service.events(result["job_id"]))
        assert result["stdout"] == "".join(data["text"] for _, data in events[:-1]) == text
        assert events[-1] == ("result", result)


def test_what_a_crash_left_half_written_or_half_erased_goes_at_the_next_start(serve):
    service = serve("-j", 1)
    erased, kept = (service.run(loud(MIB))["job_id"] for _ in range(2))
    running = service.occupy()
    service.kill()
    folder = service.mayfly.home / "service"
    (folder / "requests").mkdir(exist_ok=True)
    for name in ("requests/0123456789abcdef", f"requests/{kept}", f"results/{running}.stdout"):
        (folder / name).write_text("left")
    service.sql("UPDATE jobs SET finished_ns = 0 WHERE id = ?", erased)
    service.start()
    assert service.get(f"/v1/jobs/{erased}").status == 404
    assert [job["job_id"] for job in service.get("/v1/jobs").json()["jobs"]] == [running, kept]
    eventually(lambda: part_files(service) == [f"{kept}.json", f"{kept}.stdout"])


def test_kills_lose_no_large_job_and_leave_no_stray_file(serve):
    service = serve("-j", 2)
    text, chance = "x" * 500_000, random.Random(1)
    accepted, doomed = [], set()

    def work():
        with suppress(OSError, HTTPException):
            while True:
                accepted.append(job := service.submit(shell_job("cat", stdin=text)))
                assert service.result(job)["stdout"] == text
                if len(accepted) % 2:
                    doomed.add(job)
                    service.delete(f"/v1/jobs/{job}")

    for _ in range(5):
        with ThreadPoolExecutor(3) as pool:
            count, workers = len(accepted), [pool.submit(work) for _ in range(3)]
            eventually(lambda: len(accepted) > count + 3)
            time.sleep(chance.random() / 10)
            service.kill()
        assert [worker.result() for worker in workers] == [None] * 3
        service.start()
    jobs = [job["job_id"] for job in service.get("/v1/jobs?limit=1000").json()["jobs"]]
    assert set(accepted) - doomed <= set(jobs)
    assert all(service.result(job)["stdout"] == text for job in jobs)
    wanted = sorted(f"{job}.{part}" for job in jobs for part in ("json", "stdout"))
    eventually(lambda: part_files(service) == wanted)


def bytes_read(service):
    return int(re.search(r"rchar: (\d+)", read_proc(service.process.pid, "io"))[1])


def test_no_call_reads_more_for_the_jobs_that_are_stored(serve):
    service = serve()
    acme = service.tenant("acme")
    service.stop()
    service.sql("WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each LIMIT 100000)"
                " INSERT INTO jobs (id, tenant, actor, state, verdict, flags, memory_bytes,"
                " stored_bytes, created_ns, finished_ns)"
                " SELECT printf('%016x', n), 'acme', 'test', 'done', 'ok', 0, 0, 1, ?1, ?1"
                " FROM each", time.time_ns())
    service.start()
    acme.address = service.tcp.address
    assert bytes_read(service) < MIB  # The table has 8M, of which SQLite's cache holds 2M.
    calls = [("GET", f"/v1/jobs?state={state}") for state in ("running", "queued", "done")]
    calls += [("GET", "/v1/jobs?cursor=50000"), ("GET", "/v1/usage"), ("GET", "/healthz"),
              ("GET", "/metrics"), ("DELETE", f"/v1/jobs/{7:016x}")]
    for call in calls:
        before = bytes_read(service)
        assert acme.request(*call).status in (200, 204)
        assert bytes_read(service) - before < MIB // 2, call
    seen, cursor = [], "&cursor=300"
    while cursor:
        page = acme.get(f"/v1/jobs?state=done&limit=100{cursor}").json()
        seen += [int(job["job_id"], 16) for job in page["jobs"]]
        cursor = page["next_cursor"] and f"&cursor={page['next_cursor']}"
    assert seen == [number for number in range(299, 0, -1) if number != 7]


def test_the_recommended_policy_bounds_everything_and_lets_ordinary_work_run(serve, cgroups):
    page = (ROOT / "docs/tenants.md").read_text()
    policy = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    keys = set(re.findall(r'{"(max_\w+)"', (ROOT / "tools/mayfly/policy/parse.c").read_text()))
    assert keys - set(policy["tenants"]["*"]) == {"max_connections", "max_transfer"}  # no network
    service = serve("-j", 8, "--host-memory", "64G", policy=policy)
    acme = service.tenant("acme")
    assert acme.run({"lang": "python", "code": "print(6 * 7)"})["stdout"] == "42\n"
    box = Box.create(acme)
    assert acme.post(f"{box.path}/exec", shell_job("echo in")).json()["stdout"] == "in\n"
    for excess in ({"memory": "3G"}, {"cpus": 3}, {"disk": "2G"}, {"pids": 513}, {"timeout": "6m"},
                   {"cpu_time": "6m"}, {"cases": [{"expected_stdout": ""}] * 1001},
                   {"allow": ["a.test:443"]}):
        assert acme.run(shell_job("", **excess))["verdict"] == "denied", excess
    running = [acme.occupy(timeout="5m") for _ in range(4)]
    fifth = acme.submit(shell_job(""))
    let_others_pass(service)
    assert states(acme, [*running, fifth]) == ["running"] * 4 + ["queued"]
