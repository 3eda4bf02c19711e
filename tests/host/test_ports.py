"""Ports on demand, at the container level: `mayfly port`, and the service's path."""
import json
import re
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mayfly import Error, Sandbox
from support.command import MIB, complaint, shell
from support.package import use_package
from support.policies import await_held, finish, held, rule, set_policy
from support.ports import DEV_SERVER, FILES, SERVE, fetch, open_websocket
from support.sandbox import create, succeed  # noqa: F401
from support.service import Client, eventually
from support.service_sandboxes import Box, tidy  # noqa: F401


@pytest.fixture
def mayfly(mayfly):
    return mayfly.using(MAYFLY_ISOLATION="container")


@pytest.fixture
def serving(create):  # noqa: F811
    def start(*options):
        box = create("--in", DEV_SERVER, options)
        box.sh(SERVE)
        return box
    return start


def served(client, **settings):
    """The path of a port with the server behind it."""
    box = Box.create(client, files=FILES, **settings)
    box.sh(SERVE)
    return f"{box.path}/ports/8000"


def test_a_port_of_a_running_sandbox_is_published_once_and_listed(mayfly, serving):
    box = serving()
    assert succeed(mayfly("port", box.id)) == ""
    address = succeed(mayfly("port", box.id, 8000)).strip()
    assert re.fullmatch(r"127\.0\.0\.1:\d+", address)
    assert fetch(f"http://{address}/a")["line"] == "GET /a HTTP/1.1"
    described = {"port": 8000, "address": address}
    assert json.loads(succeed(mayfly("port", "--json", box.id, 8000))) == described
    assert json.loads(succeed(mayfly("port", "--json", box.id))) == [described]
    assert succeed(mayfly("port", box.id)) == f"8000 -> {address}\n"
    host_port = address.split(":")[1]
    assert box.listed()["publish"] == [f"{host_port}:8000"]
    for operands, words in [([box.id, f"{host_port}:1"], "already in use"),
                            ([box.id, 0], "1 to 65535"), ([box.id, "http"], "1 to 65535"),
                            (["--tenant", "other", box.id, 8000], "no sandbox")]:
        assert words in complaint(mayfly("port", operands))
    for port in range(1, 16):
        succeed(mayfly("port", box.id, port))
    assert "at most 16" in complaint(mayfly("port", box.id, 16))


def test_the_host_picks_a_port_for_zero_and_says_which(mayfly, serving):
    job = mayfly.popen("run", "-p", "0:8000", "-p", "0:8001", "--in", DEV_SERVER,
                       shell(f"{SERVE}; echo; sleep 1000"))
    job.stdout.readline()
    said = re.fullmatch("mayfly: port 8000 is published at (.*)\n", job.stderr.readline().decode())
    assert fetch(f"http://{said[1]}/")["size"] == 0
    [pair] = serving("-p", "0:8000").listed()["publish"]
    assert fetch(f"http://127.0.0.1:{pair.split(':')[0]}/")["size"] == 0


def test_traffic_to_a_port_keeps_a_sandbox_from_being_idle(mayfly, serving):
    box = serving("--idle-timeout", "3s")
    address = succeed(mayfly("port", box.id, 8000)).strip()
    for _ in range(20):
        assert fetch(f"http://{address}/")["size"] == 0
        time.sleep(0.2)
    eventually(lambda: not box.listed())


def test_a_port_passes_the_policy_and_approval_as_create_with_p_does(mayfly, serving):
    box = serving("--max-transfer", "1M")
    set_policy(mayfly, tenants={"*": {"allow": []}})
    assert b"the network" in mayfly("port", box.id, 8000).stderr
    set_policy(mayfly, rule("approve", when={"network": True, "operation": "run", "files": True}),
               tenants={"*": {"max_connections": 5}})
    asking = mayfly.popen("port", box.id, 8000)
    [request] = await_held(mayfly, asking)
    assert (request["job"]["operation"], request["job"]["publish"]) == ("port", ["0:8000"])
    assert "publish" not in box.listed()
    succeed(mayfly("approve", request["id"]))
    assert finish(asking)[1] == succeed(mayfly("port", box.id, 8000))
    assert (box.listed()["max_connections"], box.listed()["max_transfer"]) == (5, MIB)


def test_the_service_carries_http_without_its_credentials_or_its_origin(serve):
    service = serve()
    acme = service.tenant("acme")
    path = served(acme)
    reply = acme.put(f"{path}/a%2Fb/../c?d=%20&e", bytes(3 * MIB),
                     {"Cookie": "console=1", "Mayfly-Tenant": "acme", "X-Own": "1"})
    assert reply.json() == {
        "line": "PUT /a%2Fb/../c?d=%20&e HTTP/1.1", "size": 3 * MIB, "Host": "localhost:8000",
        "X-Forwarded-Prefix": path, "Accept-Encoding": "identity", "X-Own": "1",
        "Content-Length": str(3 * MIB), "Connection": "close"}
    assert reply.headers.get_all("Content-Security-Policy") == ["sandbox"]
    assert [name for name, value in reply.headers.items() if value == "a=b"] == ["X-Own"]
    assert acme.request("PROPFIND", f"{path}?q").json()["line"] == "PROPFIND /?q HTTP/1.1"
    head = acme.request("HEAD", f"{path}/")
    assert head.body == b"" and int(head.headers["Content-Length"]) > 0
    assert acme.get(f"{path}/moved").headers["Location"] == f"{path}/there"
    assert acme.send("GET", f"{path}/stream").getresponse().read(5) == b"first"
    [listed] = acme.get("/v1/sandboxes").json()["sandboxes"]
    assert (listed["service_ports"], listed["publish"]) == ([8000], [])

    service.tenant("other").get(f"{path}/").refused(404, "not_found")
    service.tcp.get(f"{path}/").refused(401, "unauthorized")
    acme.get(f"{path}0/").refused(400, "bad_request")
    assert "nothing listens" in acme.get(f"{path[:-1]}/").refused(502, "bad_gateway")
    for name in "junk", "odd", "huge", "socket":
        acme.get(f"{path}/{name}").refused(502, "bad_gateway")


def test_a_redirect_never_takes_a_client_and_its_token_away_from_the_port(serve):
    service = serve()
    path = served(service)
    for asked, to, expected in [("/a/b", "c?d=../e:f", "c?d=../e:f"), ("", "c", f"{path}/c"),
                                ("/", "http://localhost:8000/c", f"{path}/c")]:
        assert service.get(path + asked, {"To": to}).headers["Location"] == expected
    for to in ["http://elsewhere.test/", "//elsewhere.test", "/../../../../jobs", "../8001/",
               "/%2e%2E/x", "\\\\elsewhere.test", "/.\t./x", "http://localhost:8000//a.test"]:
        headers = service.get(f"{path}/", {"To": to}).headers
        assert headers["Location"] is None and (headers["Mayfly-Location"] == to or "\t" in to)


def test_a_websocket_outlasts_the_client_timeout_and_ends_with_the_service(serve, tmp_path):
    subprocess.run("openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=a",
                   shell=True, cwd=tmp_path, check=True, capture_output=True)
    service = serve("--client-timeout", "1s", "--tls-cert", "cert", "--tls-key", "key")

    class Secure(Client):
        def connect(self):
            return ssl._create_unverified_context().wrap_socket(super().connect())

    path = served(service)
    secure = Secure(service.tcp.address, {"Authorization": f"Bearer {service.token('default')}"})
    streams = [open_websocket(client, f"{path}/socket") for client in (service, secure)]
    time.sleep(2.5)
    for stream in streams:
        stream.write(b"x")
        assert stream.read(1) == b"X"
    assert service.stop() == 0
    assert [stream.read(1) for stream in streams] == [b""] * 2


def test_the_services_port_is_approved_once_and_a_later_policy_closes_it(mayfly, serve):
    service = serve(policy={"rules": [rule("approve", when={"operation": "port"})]})
    path = served(service)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(service.get, f"{path}/")
        [request] = eventually(lambda: held(mayfly))
        assert request["job"]["service_port"] == 8000
        succeed(mayfly("approve", request["id"]))
        assert first.result().status == service.get(f"{path}/").status == 200
    service.reload({"tenants": {"*": {"allow": []}}})
    service.get(f"{path}/").refused(403, "denied")


@pytest.mark.parametrize("is_remote", [False, True])
def test_python_opens_a_port_either_way(mayfly, serve, monkeypatch, is_remote):
    use_package(mayfly, monkeypatch)
    service = serve() if is_remote else None
    where = dict(url=service.url, token=service.token("acme")) if service else {}
    with Sandbox(files=FILES, **where) as box:
        assert box.exec(command=SERVE).ok
        port = box.port(8000)
        assert port.startswith(service.url if service else "127.0.0.1:")
        assert fetch(port.url + "a", port.headers)["line"] == "GET /a HTTP/1.1"
        with pytest.raises(Error, match="1 to 65535"):
            box.port(-1)
