"""`python -m mayfly.ray`, on a head node that stays and other nodes that come and go."""
import json
import signal

import pytest

from support.host import has_virtualization, wait_until
from support.package import sleepers
from support.shapes import SMALL

pytestmark = pytest.mark.hang_guard(300)

OPTIONS = [*map(str, SMALL), "-e", "WHO=all"]
# The driver, which answers invalid lines, is never in a rig.
UNSTEADY = ("wall_ms", "cpu_ms", "peak_memory_bytes", "peak_rss_bytes", "emulated")


def write_jobs(folder, jobs):
    lines = (job if isinstance(job, str) else json.dumps(job) for job in jobs)
    (folder / "jobs").write_text("".join(line + "\n" for line in lines))


def read_results(path):
    """By line, and without what differs from run to run."""
    def steady(result):
        return {key: value for key, value in result.items() if key not in UNSTEADY}

    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return sorted((json.loads(line, object_hook=steady) for line in lines),
                  key=lambda result: result["line"])


def finish(driver, status):
    words = driver.communicate()[1]
    assert driver.returncode == status, words
    return words


def test_a_lost_node_loses_no_result(cluster, tmp_path):
    doomed = cluster.start("doomed", "--num-cpus=1")
    ids = [f"job{number}" for number in range(16)]
    write_jobs(tmp_path, [{"id": id, "command": f"sleep 0.5; echo {id}"} for id in ids])
    driver = cluster.drive(tmp_path, "jobs", "-o", "out", *OPTIONS)
    wait_until(lambda: len(doomed.ids()) >= 2 or driver.poll() is not None)
    doomed.kill()
    finish(driver, 0)
    results = read_results(tmp_path / "out")
    assert [(each["id"], each["stdout"]) for each in results] == [(id, f"{id}\n") for id in ids]
    assert doomed.ids() & cluster.nodes[0].ids(), "no job had to run again"
    assert {each["isolation"] for each in results} == {cluster.isolation}
    if cluster.isolation == "microvm":
        assert {each["start"] for each in results} == {"warm"}


def test_results_are_those_of_batch_and_each_resumes_the_other(cluster, mayfly, tmp_path):
    write_jobs(tmp_path, [
        {"command": "echo $WHO; printf '\\377' | tee out/file"},
        "",
        '{"id": 7, "command": "exit 3", "meta": {"seed": 18446744073709551615, "x": 1.50}}',
        "not JSON",
        {"id": "7", "command": "true"},
        {"lang": "klingon", "code": "é"},
        {"command": "seq 100000"},
        {"command": "cat", "cases": [{"stdin": "a", "expected_stdout": "b"}]},
        {"command": "echo last"},
    ])
    batch = [cluster.emulate, "batch", "jobs", "--isolation", cluster.isolation, OPTIONS, "-o"]
    assert mayfly(batch, "local").returncode == 1
    expected = read_results(tmp_path / "local")
    assert [each["verdict"] for each in expected] == [
        "ok", "failed", "invalid", "invalid", "invalid", "ok", "wrong_answer", "ok"]

    def tear(path):
        first, second, third, *_ = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(first + second + third[:20])

    tear(tmp_path / "local")
    finish(cluster.drive(tmp_path, "jobs", "-o", "local", "--resume", *OPTIONS), 1)
    assert read_results(tmp_path / "local") == expected
    assert '"meta": {"seed": 18446744073709551615, "x": 1.50}}' in (tmp_path / "local").read_text()

    words = finish(cluster.drive(tmp_path, "jobs", "-o", "ray", *OPTIONS), 1)
    assert all(line.startswith("mayfly: ") for line in words.splitlines()), words
    tear(tmp_path / "ray")
    assert mayfly(batch, "ray", "--resume").returncode == 1
    assert read_results(tmp_path / "ray") == expected


def test_a_dedicated_job_goes_only_to_its_tenants_node(cluster, tmp_path):
    acme = cluster.start("acme", "--num-cpus=1", '--resources={"mayfly-tenant:acme": 1}',
                         policy={"dedicated_to": "acme"})
    plain = [{"id": f"plain{number}", "command": "sleep 0.2"} for number in range(6)]
    write_jobs(tmp_path, [
        {"id": "acme", "tenant": "acme", "Isolation": "dedicated", "command": "true"},
        {"id": "homeless", "tenant": "other", "isolation": "dedicated", "command": "true"}, *plain])
    finish(cluster.drive(tmp_path, "jobs", "-o", "out", "--node-wait=1", *OPTIONS), 1)
    acme.kill()
    dedicated, homeless, *others = read_results(tmp_path / "out")
    assert acme.ids() == {"acme"} and not {"acme", "homeless"} & cluster.nodes[0].ids()
    assert dedicated["verdict"] == ("ok" if has_virtualization() or cluster.emulate else "error")
    assert homeless["verdict"] == "error" and "mayfly-tenant:other" in homeless["message"]
    assert [each["verdict"] for each in others] == ["ok"] * len(plain)


@pytest.mark.parametrize("address", ["127.0.0.2:6390", "nonsense"])
def test_a_wrong_address_is_one_line(cluster, tmp_path, address):
    [line] = finish(cluster.drive(tmp_path, "jobs", "--address", address), 125).splitlines()
    assert address in line and "--address" in line


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
def test_ending_the_driver_ends_the_jobs_and_frees_the_output(cluster, tmp_path, stop):
    if cluster.isolation != "container":
        pytest.skip("only in a container can the job's process be seen")
    write_jobs(tmp_path, [{"command": ["sleep", "987654"], "timeout": 1000}])
    driver = cluster.drive(tmp_path, "jobs", "-o", "out")
    wait_until(lambda: sleepers(987654) or driver.poll() is not None)
    driver.send_signal(stop)
    # Its stderr ends only when the batch has ended too.
    assert "--resume" in finish(driver, 1 if stop == signal.SIGINT else -stop)
    wait_until(lambda: not sleepers(987654))
    assert read_results(tmp_path / "out") == []
