"""--allow and -p, against the servers of support/world.py."""
import json
import os
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest

from support.command import MIB, Result, complaint, python, shell
from support.host import descendants, wait_until
from support.marks import needs_root, slow_in_rig
from support.wheels import make_wheel
from support.world import CLIENT, allow, audited, client, refused
from support.world_servers import DIGEST, ECHO, FAR, FAR_6, PRIVATE, PUBLIC, PUBLIC_6, SINK, SOURCE

pytestmark = [needs_root, pytest.mark.every_level]


def proxies_under(pid):
    return [child for child in descendants(pid)
            if Path(f"/proc/{child}/comm").read_text() == "mayfly-proxy\n"]


@pytest.fixture
def mayfly(mayfly, world):
    return world.around(mayfly)


@pytest.fixture
def create(mayfly):
    made = []

    def make(*arguments, command="create"):
        done = mayfly(command, *arguments)
        assert done.returncode == 0, done.stderr
        made.append(done.stdout.decode().strip())
        return made[-1]

    yield make
    mayfly("rm", made)


def execute(mayfly, *arguments):
    done = mayfly("exec", "--json", *arguments)
    return Result(done.stdout, done.returncode)


def test_there_is_no_network_unless_it_is_asked_for(mayfly, world):
    job = client(f"print(echoes('{PUBLIC}'), echoes('127.0.0.1'), 'http_proxy' in os.environ)")
    assert "network" not in mayfly.result(job).expect("ok", stdout="False False False\n")
    assert world.log("reached") == []


def test_an_exact_destination_works_for_any_tcp_client(mayfly, world, level):
    hosts = ["web.test", "six.test", "listed.test", PUBLIC, PUBLIC_6, PRIVATE, "127.0.0.1", "::1"]
    options = allow(*(f"[{host}]:{ECHO}" if ":" in host else f"{host}:{ECHO}" for host in hosts))
    result = mayfly.result(options, client(f"print([h for h in {hosts} if not echoes(h)])"))
    result.expect("ok", stdout="[]\n",
                  network=dict(connections=8, refused=0, bytes_sent=16, bytes_received=16))
    assert world.log("reached") == [PUBLIC, PUBLIC_6, PUBLIC, *hosts[3:]]
    assert set(world.log("queries")) == {"web.test", "six.test"}
    assert level != "microvm" or result["start"] == "warm"


def test_any_client_reaches_a_wildcard_and_no_other_name_is_looked_up(mayfly, world):
    job = client("""
print(echoes('A.pool.test'), echoes('pool.test'), echoes('data.leak.test'), echoes('x.pool.test'))
print(socket.gethostbyaddr(socket.gethostbyname('a.pool.test'))[0], socket.if_nameindex())""")
    result = mayfly.result(allow(f"*.pool.test:{ECHO}"), job)
    result.expect("ok", stdout="True False False False\na.pool.test [(1, 'lo')]\n")
    assert result["refused_connections"] == [
        {"destination": name, "reason": f"the name {name} is not allowed (--allow)", "count": 1}
        for name in ("pool.test", "data.leak.test")]
    assert result["last_unreachable"].startswith(f"cannot reach x.pool.test:{ECHO}: the name has")
    assert set(world.log("queries")) == {"a.pool.test", "x.pool.test"}


def test_a_job_listens_on_a_port_that_its_destinations_use(mayfly, world, level):
    job = client(f"""
print(echoes('web.test'), echoes('127.0.0.1'))
server = socket.create_server(('0.0.0.0', {ECHO}))
print(echoes('web.test'), echoes('{PUBLIC}'))
dial('{"mayfly" if level == "gvisor" else "127.0.0.1"}', {ECHO}).sendall(b'own')
print(server.accept()[0].recv(3))""")
    options = allow(*(f"{host}:{ECHO}" for host in ("web.test", PUBLIC, "127.0.0.1")))
    assert mayfly.output(options, job) == "True True\nTrue True\nb'own'\n"
    assert world.log("reached") == [PUBLIC, "127.0.0.1", PUBLIC, PUBLIC]


@pytest.mark.differs_at("gvisor", reason="only a listed port and address can be dialed directly")
def test_a_star_opens_every_public_address_but_the_hosts_own(mayfly, world):
    hosts = ["far.test", FAR, FAR_6, "web.test", PUBLIC, PUBLIC_6, "inside.test", PRIVATE]
    job = client(f"print([host for host in {hosts} if echoes(host)], echoes('far.test', 9))")
    result = mayfly.result(allow(f"*:{ECHO}"), job).expect("ok", stdout=f"{hosts[:3]} False\n")
    assert world.log("reached") == [FAR, FAR, FAR_6]
    reasons = [each["reason"] for each in result["refused_connections"]]
    assert len(reasons) == 6 and all("an address of this host" in each for each in reasons[:3])
    assert "a private address" in reasons[3] and refused(result)[5] == "far.test:9"


def test_names_are_judged_before_any_query_and_each_attempt_is_audited(mayfly, world):
    asked = ["A.Pool.Test.:80", "pool.test:80", "apool.test:80", "a.pool.test:443",
             "secret.test:80", f"{PUBLIC}:80", "0x7f.1:80", "*.pool.test:80", "gone.pool.test:80"]
    result = mayfly.result(allow("*.pool.test:80"), client(f"for d in {asked}: print(status(d))"))
    lines = result.expect("ok")["stdout"].splitlines()
    assert [line[:3] for line in lines] == ["200", *["403"] * 7, "502"]
    assert "secret.test:80 is not allowed" in lines[4] and "no address" in lines[8]
    assert refused(result) == [*asked[1:6], "127.0.0.1:80", asked[7]]
    assert set(world.log("queries")) == {"a.pool.test", "gone.pool.test"}
    records = [each for each in audited(mayfly, result["id"]) if each["event"] == "connection"]
    assert [each["outcome"] for each in records] == ["allowed", *["refused"] * 7, "unreachable"]
    assert (records[0]["destination"], records[0]["address"]) == ("a.pool.test:80", PUBLIC)


def test_a_name_cannot_lead_to_an_inner_address_unless_that_is_listed(mayfly, world):
    names = [f"{name}:{ECHO}" for name in ("inside.test", "loop.test", "mapped.test", "localhost")]
    job = client(f"for d in {names}: print(status(d))\n"
                 "print(echoes('loop.test'), echoes('mixed.test'))")
    result = mayfly.result(allow(*names, f"mixed.test:{ECHO}", f"{PRIVATE}:80"), job).expect("ok")
    lines = result["stdout"].splitlines()
    assert re.match(f"403 .*{PRIVATE}, a private address", lines[0])
    assert all(re.match("403 .*127.0.0.1, a loopback address", line) for line in lines[1:4])
    assert lines[4] == "False True" and refused(result) == names
    assert world.log("reached") == [PUBLIC]

    result = mayfly.result(allow(*names, f"{PRIVATE}:{ECHO}", f"127.0.0.1:{ECHO}"), job)
    assert [line[:3] for line in result["stdout"].splitlines()[:4]] == ["200"] * 4


def test_plain_http_is_proxied_and_a_redirect_to_an_unlisted_host_fails(mayfly, world):
    job = python("from urllib.request import urlopen\n"
                 "print(urlopen('http://web.test/hello').read(), flush=True)\n"
                 "urlopen('http://web.test/away')")
    done = mayfly.run(allow("web.test:80"), job)
    assert (done.returncode, done.stdout) == (1, b"b'hello\\n'\n")
    assert b"HTTP Error 403: mayfly: other.test:80 is not allowed" in done.stderr
    assert done.stderr.endswith(b"mayfly: refused a connection: other.test:80 is not allowed "
                                b"(--allow)\n")
    assert set(world.log("queries")) == {"web.test"}


def test_a_plain_http_client_is_told_that_its_connection_ends(mayfly, world):
    (world.folder / "large").write_bytes(bytes(MIB))
    job = client("reply = ask('GET http://web.test/large').makefile('rb').read()\n"
                 "head, body = reply.split(b'\\r\\n\\r\\n')\n"
                 "print(head.decode().splitlines()[:2], len(body))")
    mayfly.result(allow("web.test:80"), job).expect(
        "ok", stdout=f"['HTTP/1.1 200 OK', 'Connection: close'] {MIB}\n")


@slow_in_rig
@pytest.mark.hang_guard(900)
def test_pip_installs_from_an_index(mayfly, world):
    make_wheel(world.folder / "simple/answer", "answer", "VALUE = 6 * 7")
    job = ["--timeout", "7m", "--in", world.folder / "cert.pem",
           shell("pip install --cert cert.pem --retries 1 --disable-pip-version-check "
                 "-i https://web.test/simple answer >&2 && answer")]
    mayfly.result(allow("web.test:443"), job).expect("ok", stdout="42\n")
    result = mayfly.result(allow("other.test:443"), job).expect("failed")
    assert "web.test:443 is not allowed" in result["stderr"]


def test_curl_reaches_a_tls_server(mayfly, world):
    job = ["--in", world.folder / "cert.pem",
           shell("curl -sv --cacert cert.pem https://web.test/hello")]
    mayfly.result(allow("web.test:443"), job).expect("ok", stdout="hello\n")
    result = mayfly.result(allow("web.test:80"), job).expect("failed")
    assert "web.test:443 is not allowed" in result["stderr"]


def test_streams_arrive_whole_and_a_stalled_one_holds_up_no_other(mayfly, world):
    job = client(f"""
import hashlib, sys
stalled = dial('web.test', {SOURCE})
data = os.urandom({MIB})
peer = dial('web.test', {DIGEST})
peer.sendall(data)
peer.shutdown(socket.SHUT_WR)
print(peer.makefile().read() == hashlib.sha256(data).hexdigest())
print(len(stalled.makefile('rb').read({MIB})))
dial('web.test', {SINK}).sendall(data)
sys.stdout.flush()
os._exit(0)""")
    options = allow(*(f"web.test:{port}" for port in (SOURCE, DIGEST, SINK)))
    assert mayfly.output(options, job) == f"True\n{MIB}\n"
    wait_until(lambda: world.log("sunk"))
    assert world.log("sunk") == [str(MIB)]


def test_connections_past_those_open_at_once_wait_their_turn(mayfly):
    job = client(f"""
peers = [dial('{PUBLIC}', {ECHO}) for _ in range(300)]
for number, peer in enumerate(peers):
    peer.sendall(b'%3d' % number)
for number, peer in enumerate(peers):
    assert int(peer.recv(3)) == number
    peer.close()""")
    result = mayfly.result(allow(f"{PUBLIC}:{ECHO}"), job).expect("ok")
    assert result["network"]["connections"] == 300


def test_connections_and_bytes_are_capped(mayfly, world):
    job = client(f"print([echoes('{PUBLIC}') for _ in range(5)])")
    result = mayfly.result("--max-connections", 2, allow(f"{PUBLIC}:{ECHO}"), job)
    result.expect("ok", stdout="[True, True, False, False, False]\n")
    assert "--max-connections" in result["refused_connections"][0]["reason"]
    assert result["network"]["refused"] == 3 and len(world.log("reached")) == 2
    events = [record["event"] for record in audited(mayfly, result["id"])]
    assert (events.count("connection"), events.count("limit")) == (3, 1)

    job = client(f"dial('{PUBLIC}', {SOURCE}).makefile('rb').read()")
    result = mayfly.result("--max-transfer", "300K", allow(f"{PUBLIC}:{SOURCE}"), job)
    assert "ConnectionResetError" in result.expect("failed")["stderr"]
    assert result["network"]["bytes_received"] == 300 << 10
    assert "--max-transfer" in result["refused_connections"][0]["reason"]


def test_a_published_port_is_on_the_loopback_alone(mayfly, world):
    server = mayfly.popen("run", "-p", "8080:80", client("""
listener = socket.create_server(('127.0.0.1', 80))
print(flush=True)
peer = listener.accept()[0]
peer.sendall(peer.recv(5).upper())"""))
    assert server.stdout.readline() == b"\n"
    assert "127.0.0.1:8080: Address already" in complaint(mayfly.run("-p", "8080:80", shell("")))
    assert world.python(CLIENT + f"""
print(echoes('{PUBLIC}', 8080))
peer = dial('127.0.0.1', 8080)
peer.sendall(b'hello')
print(peer.makefile().read())""") == "False\nHELLO\n"
    assert server.wait() == 0


def test_a_published_port_reaches_a_server_at_the_host_name_or_on_ipv6(mayfly, world):
    server = mayfly.popen("run", "-p", "8080:80", "-p", "8081:81", client("""
listeners = [socket.create_server((os.environ['HOSTNAME'], 80)),
             socket.create_server(('::1', 81), family=socket.AF_INET6)]
print(flush=True)
for listener in listeners:
    listener.accept()[0].sendall(b'reached')"""))
    assert server.stdout.readline() == b"\n"
    assert world.python(CLIENT + """
for port in 8080, 8081:
    print(dial('127.0.0.1', port).makefile().read())""") == "reached\nreached\n"


def test_the_proxy_is_confined_and_ends_with_its_owner(mayfly):
    owner = mayfly.popen("run", allow("web.test:80"),
                         client("status('web.test:80'); print(flush=True); input()"),
                         stdin=subprocess.PIPE)
    assert owner.stdout.readline() == b"\n"
    (proxy,) = proxies_under(owner.pid)
    folder = Path(f"/proc/{proxy}")
    for thread in (folder / "task").iterdir():
        status = dict(line.split(":\t") for line in (thread / "status").read_text().splitlines())
        assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapEff"], 16)) == ("2", "1", 0)
        assert "0" not in status["Uid"].split()
    assert list((folder / "root").iterdir()) == [] and (folder / "environ").read_text() == ""
    ended = os.pidfd_open(proxy)
    owner.kill()
    select.select([ended], [], [])
    os.close(ended)


def test_a_job_whose_proxy_dies_is_an_error_and_is_not_run_again(mayfly, world):
    line = {"lang": "python", "code": CLIENT + f"dial('{PUBLIC}', {ECHO}).recv(1)"}
    batch = mayfly.popen("batch", allow(f"{PUBLIC}:{ECHO}"), "-", stdin=subprocess.PIPE)
    batch.stdin.write(json.dumps(line).encode() + b"\n")
    batch.stdin.flush()
    wait_until(lambda: world.log("reached"))
    os.kill(proxies_under(batch.pid)[0], signal.SIGKILL)
    result = json.loads(batch.communicate()[0])
    assert result["verdict"] == "error" and "proxy" in result["message"]
    assert world.log("reached") == [PUBLIC]


def test_each_job_of_a_batch_has_its_own_destinations(mayfly):
    code = CLIENT + "print(status('web.test:80')[:3], status('other.test:80')[:3])"
    jobs = [{"id": "both"}, {"id": "one", "allow": ["other.test:80"]},
            {"id": "cases", "allow": ["web.test:80"],
             "cases": [{"stdin": "", "expected_stdout": "200 403"}] * 2}]
    lines = "".join(json.dumps({"lang": "python", "code": code, **job}) + "\n" for job in jobs)
    done = mayfly("batch", "-j", 3, allow("web.test:80", "other.test:80"), "-",
                  input=lines.encode())
    results = {result["id"]: result for result in map(json.loads, done.stdout.splitlines())}
    assert (results["both"]["stdout"], results["one"]["stdout"]) == ("200 200\n", "403 200\n")
    assert results["cases"]["passed"] == results["cases"]["refused_connections"][0]["count"] == 2


def test_names_work_with_a_read_only_root(mayfly):
    job = client("print(echoes('web.test'), os.access('/etc/resolv.conf', os.W_OK))")
    assert mayfly.output("--read-only", allow(f"web.test:{ECHO}"), job) == "True False\n"


def test_a_lasting_sandbox_keeps_its_network_and_an_exec_cannot_widen_it(mayfly, world, create):
    sandbox = create(allow(f"web.test:{ECHO}"), "-p", "8081:81")
    for name in ("one.test:80", "two.test:80"):
        job = client(f"print(echoes('web.test'), status('{name}')[:3])")
        result = execute(mayfly, sandbox, job)
        assert refused(result.expect("ok", stdout="True 403\n")) == [name]
        assert result["network"]["connections"] == 1
    for option in (allow("other.test:80"), ["-p", "8082:82"], ["--max-transfer", "1T"]):
        assert "cannot change" in complaint(mayfly("exec", sandbox, option, shell("")))
    # Nothing listens in the guest, so the connection is taken and then reset.
    assert world.python(CLIENT + "dial('127.0.0.1', 8081); print(echoes('127.0.0.1', 8081))") \
        == "False\n"
    outcomes = [record.get("outcome") for record in audited(mayfly, sandbox)]
    assert [outcomes.count(each) for each in ("allowed", "refused", "incoming")] == [2, 2, 2]


def test_a_connection_that_cannot_be_audited_is_not_made(fresh_mayfly, world):
    code = client(f"print(flush=True); input(); print(echoes('{PUBLIC}'))")
    job = fresh_mayfly.popen("run", allow(f"{PUBLIC}:{ECHO}"), code, stdin=subprocess.PIPE)
    assert job.stdout.readline() == b"\n"
    log = fresh_mayfly.home / "audit.jsonl"
    log.unlink()
    log.mkdir()
    stdout, stderr = job.communicate(b"\n")
    assert (job.returncode, stdout, world.log("reached")) == (125, b"False\n", [])
    assert b"the network was cut off" in stderr
