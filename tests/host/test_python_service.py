"""The Python package with a URL. The tests that it imports pass with no URL where they stand."""
# flake8: noqa: F401, F811
import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from host.test_python_calls import (
    marker, test_a_sandbox_belongs_to_its_tenant, test_a_single_job_has_no_line_number,
    test_a_source_may_wait_for_results, test_asyncio_takes_either_kind_of_source,
    test_cancelling_a_sandbox_as_it_starts_leaves_none, test_cancelling_a_task_ends_its_jobs,
    test_keyboard_interrupt_ends_the_job, test_what_is_no_job_raises_after_the_results_before_it)
from mayfly import Error, Sandbox, aio, run, run_many
from support.package import use_package
from support.policies import set_policy
from support.service import eventually
from support.service_sandboxes import tidy
from vm.test_python_package import (
    test_a_job_takes_and_gives_text_and_bytes,
    test_a_sandbox_keeps_files_and_variables_until_it_is_closed,
    test_closing_a_sandbox_that_has_ended_is_no_failure, test_verdicts_are_values)
from vm.test_python_sandbox import (
    test_another_worker_finds_a_sandbox_and_its_process,
    test_asyncio_streams_an_exec_and_gets_a_cells_fields, test_files_and_folders_go_both_ways)

TRUE = {"command": ["true"]}
POLICY = {"rules": [{"name": "no-miners", "match": "xmrig", "action": "deny"}],
          "tenants": {"narrow": {"max_running": 1, "max_queued": 1}, "full": {"max_storage": "1M"}}}
VARYING = {"job_id", "wall_ms", "cpu_ms", "peak_memory_bytes", "peak_rss_bytes"}


@pytest.fixture
def level():
    return "container"


@pytest.fixture(autouse=True)
def service(serve, mayfly, monkeypatch):
    set_policy(mayfly, **POLICY)
    service = serve("--jobs", 8, "--host-memory", "64G")
    use_package(mayfly.using(MAYFLY_ISOLATION="container",
                             MAYFLY_URL=f"unix://{service.address}"), monkeypatch)
    monkeypatch.setenv("MAYFLY_PROGRAM", "/nowhere/mayfly")
    return service


def outcome(call, *arguments, **keywords):
    try:
        value = call(*arguments, **keywords)
    except Error:
        return Error
    if not hasattr(value, "json"):
        return value
    return {key: None if key in VARYING else each
            for key, each in {**value.json, "job_id": None}.items()}


def test_results_are_the_same_as_with_no_service(mayfly, monkeypatch):
    jobs = [{"code": "print(input())", "stdin": "a", "id": 7, "meta": {"seed": 2**70}},
            {"command": "kill -SEGV $$"}, {"command": "yes", "max_output": "1K"},
            {"command": "echo 1 >out/a; printf '\\377'"}, {"command": ["nothing"]},
            {"command": "xmrig"}, {"code": "1", "tiemout": 1, "id": "x", "meta": 1},
            {"code": "1", "image": "nothing"}, {"code": "1", "from_": "nothing"}, {}]

    def outcomes():
        found = [outcome(run, **job) for job in jobs]
        found += [outcome(asyncio.run, aio.run(**job)) for job in jobs[:2]]
        found.append(sorted((each.id, each.verdict) for each in run_many(jobs)))
        with Sandbox() as box:
            found += [outcome(box.exec, **{"id": "e", **job}) for job in jobs[:6]]
            found += [outcome(box.write, path, b"1") for path in ("a b/%41?#", "", "..", "out/")]
            found += [outcome(box.read, path) for path in ("a b/%41?#", "a b/../out/a", "", "no")]
            found += [outcome(box.fork), outcome(box.snapshot, "a")]
            mayfly("rm", box.id)
            found += [outcome(lambda: box.exec("1").verdict), outcome(box.read, "out/a")]
        return found

    remote = outcomes()
    use_package(mayfly.using(MAYFLY_ISOLATION="container"), monkeypatch)
    assert [pair for pair in zip(remote, outcomes(), strict=True) if pair[0] != pair[1]] == []


def test_tokens_name_the_tenant_and_bad_ones_raise(service):
    reach = {"url": service.url, "token": service.token("acme")}

    async def main():
        async with aio.Sandbox(**reach) as box:
            await box.write("note", "é")
            assert await box.read("note") == "é".encode()
            return await box.exec(command="cat note")

    assert asyncio.run(main()).stdout == "é"
    assert len(service.using(tenant="acme").get("/v1/jobs").json()["jobs"]) == 1
    for wrong, words in [({"token": None}, "Bearer"), ({"token": "stale"}, "unknown or revoked"),
                         ({"token": "a\nb"}, "token"), ({"tenant": "other"}, "admin"),
                         ({"tenant": "é\n"}, "tenant"), ({"url": "localhost:80"}, "HOST:PORT"),
                         ({"url": "http://localhost:port"}, "HOST:PORT"),
                         ({"url": f"{service.url}/wrong"}, "no such path"),
                         ({"url": "unix:///nowhere"}, "no answer")]:
        with pytest.raises(Error, match=words):
            run("1", **{**reach, **wrong})
    assert run(**TRUE, url=service.url, token=reach["token"] + "\n").ok


def test_a_full_queue_is_waited_for_and_a_full_store_raises():
    assert [each.ok for each in run_many([TRUE] * 3, tenant="narrow")] == [True] * 3
    assert run(command="head -c 2000000 /dev/zero", tenant="full").ok
    with pytest.raises(Error, match="max_storage"):
        run(**TRUE, tenant="full")


def states(service):
    return [job["state"] for job in service.get("/v1/jobs").json()["jobs"]]


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_calls_outlast_a_restart_and_run_each_job_once(service, ending):
    restarting = threading.Event()

    def jobs():
        yield {"command": "sleep 1"}
        restarting.wait()
        yield TRUE

    with ThreadPoolExecutor() as pool:
        results = pool.submit(list, run_many(jobs()))
        eventually(lambda: states(service))
        getattr(service, ending)()
        restarting.set()
        service.start()
        assert [each.ok for each in results.result()] == [True, True]
    assert states(service) == ["done", "done"]


def test_a_service_that_stays_away_raises(service, monkeypatch):
    monkeypatch.setattr("mayfly._remote.RESTART_SECONDS", 0.2)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(run, command="sleep 1000")
        eventually(lambda: states(service))
        service.kill()
        with pytest.raises(Error, match="no answer"):
            result.result()


def test_closing_the_results_ends_the_running_jobs(service):
    results = run_many([TRUE, {"command": "sleep 1000"}, {"command": "sleep 1000"}])
    assert next(results).ok
    eventually(lambda: states(service).count("running") == 2)
    results.close()
    assert set(states(service)) == {"done"}
