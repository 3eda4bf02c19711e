"""--secret at the container level, against the API of support/world_http.py."""
import base64
import json
import os
import re

import pytest

from support.command import MIB, complaint, shell
from support.marks import needs_root
from support.package import SOURCE
from support.policies import await_held, finish, rule, set_policy
from support.sandbox import create, succeed  # noqa: F401
from support.secrets import CALLER, SECRET, URL, VALUE, caller, keys_heard, with_secret
from support.wheels import make_wheel
from support.world import allow, refused
from support.world_http import LOGIN
from support.world_servers import API, PLAIN_API, PUBLIC, UPSTREAM

pytestmark = needs_root
BEARER = f"Bearer {VALUE}"
AS_JSON = [{"name": "KEY", "value": VALUE, "destinations": [f"web.test:{API}"]}]


@pytest.fixture
def mayfly(mayfly, world):
    return with_secret(mayfly, world, MAYFLY_ISOLATION="container")


def plainly(text):
    assert VALUE not in text
    return re.sub("mayfly_secret_[0-9a-f]{32}", "KEY", text)


def output(mayfly, code, *options):
    return plainly(mayfly.output(SECRET, options, caller(code)))


def test_the_server_gets_the_value_and_the_job_gets_its_placeholder_back(mayfly, world):
    assert output(mayfly, """
to = connect()
for body in None, KEY, iter([b'in ', b'chunks']):
    reply = call('/echo?' + KEY, body, to=to, Range='bytes=0-3', **{'Accept-Encoding': 'gzip'})
    show(reply.read(), reply.headers['X-Echo'])
show(call('/echo', method='HEAD', to=to).read(), call('/halves').read())""") == (
        "Bearer KEY|Bearer KEY\nBearer KEYKEY|Bearer KEY\nBearer KEYin chunks|Bearer KEY\n"
        "|Bearer KEY\n")
    assert keys_heard(world) == [BEARER] * 5 and len(world.log("reached")) == 2
    first = world.heard()[0]
    assert VALUE not in first["line"] and "Range" not in first
    assert first["Accept-Encoding"] == "identity"


@pytest.mark.parametrize("login", ["u:%s", "us:%s", "use:%s", "%s:"])
def test_it_goes_inside_basic_authentication_and_comes_back_in_no_base64(mayfly, world, login):
    same, *shifted = output(mayfly, f"""
basic = 'Basic ' + base64.b64encode(({login!r} % KEY).encode()).decode()
show(call('/echo', Authorization=basic).read().decode() == basic)
show(call('/shifted').read())""").split()
    assert same == "True" and len(shifted) == 3
    assert keys_heard(world)[0] == "Basic " + base64.b64encode((login % VALUE).encode()).decode()
    for count, text in enumerate(shifted):
        real = base64.b64encode(b"x" * count + BEARER.encode()).decode()
        assert real[16:28] not in text and real[-16:-4] not in text


def test_a_value_is_the_same_with_a_newline_after_it_and_each_secret_has_its_own(mayfly, world):
    options = ["--secret", f"KEY@{PUBLIC}:{API}", "--secret", f"KEY_2@other.test:{API}"]
    output(mayfly.using(KEY=f"{VALUE}\r\n", KEY_2="second"), f"""
for host in 'web.test', '{PUBLIC}', 'other.test':
    call('/echo', to=connect(host), Authorization=KEY + ' ' + os.environ['KEY_2'])""", options)
    assert [plainly(each.replace(VALUE, "first")) for each in keys_heard(world)] == [
        "first KEY", "first KEY", "KEY second"]


def test_a_stream_is_not_held_back_and_large_bodies_pass_whole(mayfly):
    assert output(mayfly, f"""
show(call('/stream').read(19))
data = os.urandom({8 * MIB})
show(call('/echo', data).read() == b'Bearer ' + KEY.encode() + data)""") == (
        "data: 1\n\nno newline\nTrue\n")


def test_requests_that_are_sent_together_are_answered_in_turn(mayfly, world):
    request = "GET /echo HTTP/1.%d\\nHost: web.test\\nAuthorization: %s KEY\\n\\n"
    text = output(mayfly, f"show(raw('{request % (1, 'one') + request % (0, 'two')}')"
                          ".makefile('rb').read())")
    assert re.search("\r\none KEY\r\n0\r\n\r\nHTTP/1.1 200 .*close\r\n\r\ntwo KEY\n", text, re.S)


@pytest.mark.parametrize("head", [
    "GET /echo HTTP/1.1\nHost: other.test", "GET /echo HTTP/1.1\nHost: web.test:1",
    "GET /echo HTTP/1.1\nHost: web.test\nHost: other.test", "GET /echo HTTP/1.0",
    "GET https://other.test/echo HTTP/1.1\nHost: web.test",
    "GET /echo HTTP/1.1\nHost: web.test@other.test"])
def test_a_request_for_another_site_gets_no_secret(mayfly, world, head):
    output(mayfly, f"raw({head!r} + '\\nAuthorization: KEY\\n\\n').recv(1)")
    assert [plainly(each) for each in keys_heard(world)] == ["KEY"]


@pytest.mark.parametrize("head", [
    "POST /echo HTTP/1.1\nContent-Length: 3\nTransfer-Encoding: chunked",
    "POST /echo HTTP/1.1\nTransfer-Encoding: gzip, chunked", "TRACE /echo HTTP/1.1",
    "GET /echo HTTP/1.1\nHost : other.test", "PRI * HTTP/2.0",
    "GET /echo HTTP/1.1\nMany: " + "KEY" * 2000])
def test_a_request_that_could_be_read_in_two_ways_is_refused(mayfly, world, head):
    job = caller(f"show(raw({head!r} + '\\nHost: web.test\\n\\n').makefile().read())")
    result = mayfly.result(SECRET, job).expect("ok")
    assert result["stdout"].startswith("HTTP/1.1 400 ") and world.heard() == []
    assert refused(result) == [f"web.test:{API}"]


def test_a_redirect_to_another_host_and_plain_http_get_no_secret(mayfly, world):
    options = [allow(f"other.test:{API}"), "--secret", f"KEY@web.test:{PLAIN_API}"]
    curl = 'curl -sS -H "Authorization: $KEY"'
    job = shell(f"{curl} -k --location-trusted {URL}/away; {curl} http://web.test:{PLAIN_API}/echo")
    assert plainly(mayfly.output(SECRET, options, job)) == "KEYKEY"
    assert [each == VALUE for each in keys_heard(world)] == [True, False, False]


@pytest.mark.parametrize("host, variables, words", [
    ("a.pool.test", {}, "does not match"), ("web.test", {"SSL_CERT_FILE": None}, "unknown")])
def test_a_server_that_cannot_be_verified_gets_no_request(mayfly, world, host, variables, words):
    job = caller(f"reply = call('/echo', to=connect('{host}')); show(reply.status, reply.read())")
    result = mayfly.using(**variables).result(SECRET, "--secret", f"KEY@*.pool.test:{API}", job)
    assert re.match(f"502.mayfly: {host}:{API} cannot be verified.*{words}", result["stdout"])
    assert world.heard() == [] and refused(result) == [f"{host}:{API}"]


def test_a_file_of_authorities_that_is_no_use_stops_the_job(mayfly, world):
    for file in "missing.pem", world.folder / "hello":
        assert "SSL_CERT_FILE" in complaint(mayfly.using(SSL_CERT_FILE=file).run(SECRET, shell("")))


def test_a_reply_that_cannot_be_checked_or_is_cut_short_does_not_pass_for_whole(mayfly):
    assert output(mayfly, """
show(call('/gzip').status)
try:
    call('/cut').read()
except http.client.IncompleteRead:
    show('cut')""") == "502\ncut\n"


def test_what_a_value_adds_to_a_request_counts_against_the_cap(mayfly, world):
    job = caller("to = connect()\nwhile True: call('/hello', to=to, Authorization=KEY * 5).read()")
    result = mayfly.using(KEY="k" * 8000).result(SECRET, "--max-transfer", "100K", job)
    assert len(world.heard()) <= 10 and result["network"]["bytes_sent"] > 80000
    assert "--max-transfer" in result["refused_connections"][0]["reason"]


def test_a_websocket_gets_the_value_and_ends_if_that_comes_back(mayfly, world):
    assert output(mayfly, r"""
peer = raw('GET /socket HTTP/1.1\nHost: web.test\nAuthorization: KEY\n'
           'Upgrade: websocket\nConnection: Upgrade\n\n')
stream = peer.makefile('rb')
while stream.readline().strip():
    pass
show(stream.read(4)[2:])
peer.sendall(b'x')
show(stream.read()[2:])""") == "hi\n\n"
    assert keys_heard(world) == [VALUE]


def test_curl_and_pip_trust_the_authority_and_other_authorities_stay(mayfly, world):
    make_wheel(world.folder / "simple/answer", "answer", "VALUE = 6 * 7")
    job = shell(f"""curl -sS -u "me:$KEY" {URL}/hello
        pip install -q --disable-pip-version-check -i https://me:$KEY@web.test:{API}/simple answer \
            2>/dev/null && answer
        cat $NODE_EXTRA_CA_CERTS /etc/ssl/certs/ca-certificates.crt | cmp - $SSL_CERT_FILE""")
    assert mayfly.output(SECRET, job) == "hello\n42\n"
    assert set(keys_heard(world)) == {"Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()}


def test_it_works_through_an_upstream_proxy(mayfly, world):
    upstream = ["--upstream-proxy", f"{LOGIN}@127.0.0.1:{UPSTREAM}"]
    assert output(mayfly, "show(call('/echo').read())", upstream) == "Bearer KEY\n"
    assert keys_heard(world) == [BEARER] and VALUE not in str(world.heard("asked"))


def test_a_sandbox_keeps_its_secrets_and_shows_no_value(mayfly, world, create):  # noqa: F811
    box = create(SECRET)
    for keep in [], ["--keep"]:
        box.result(keep, caller("call('/echo')")).expect("ok")
    assert keys_heard(world) == [BEARER] * 2
    assert box.listed()["secrets"] == [{"name": "KEY", "destinations": [f"web.test:{API}"]}]
    assert "cannot change" in complaint(mayfly("exec", box.id, SECRET, shell("")))
    assert "placeholder" in complaint(mayfly("exec", box.id, "-e", "KEY=x", shell("")))
    stored = [*mayfly.home.glob("sandboxes/*.json"), mayfly.home / "audit.jsonl"]
    assert not any(VALUE in file.read_text() for file in stored)


def test_an_approver_sees_the_name_and_destination_and_the_policy_bounds_those(mayfly):
    set_policy(mayfly, rule("approve"))
    job = mayfly.popen("run", SECRET, shell(""))
    [request] = await_held(mayfly, job)
    assert request["job"]["secrets"] == [{"name": "KEY", "destinations": [f"web.test:{API}"]}]
    assert not any(VALUE in file.read_text() for file in mayfly.home.glob("approvals/*.*"))
    succeed(mayfly("approve", request["id"]))
    assert finish(job)[0] == 0
    set_policy(mayfly, tenants={"*": {"allow": ["other.test:443"]}})
    mayfly.result(SECRET, shell("")).expect("denied")


def test_a_batchs_jobs_get_its_secret_or_bring_their_own(mayfly, world):
    job = {"lang": "python", "code": CALLER + "call('/echo')"}
    lines = [job, *({**job, "secrets": [{**AS_JSON[0], "name": name, "value": "own"}]}
                    for name in ("KEY", "BESIDE"))]
    done = mayfly("batch", "-j", 1, SECRET, "-", input="\n".join(map(json.dumps, lines)).encode())
    verdicts = {each["id"]: each["verdict"] for each in map(json.loads, done.stdout.splitlines())}
    assert verdicts == {"1": "ok", "2": "ok", "3": "invalid"}
    assert keys_heard(world) == [BEARER, "Bearer own"]


def test_the_service_keeps_no_value_past_its_job(mayfly, world, serve):
    service = serve("-j", 1, allow(f"web.test:{API}"), mayfly=mayfly.using(KEY=None))
    code = CALLER + "show(call('/echo').read())"
    for padding in "", "#" * MIB:
        result = service.run({"lang": "python", "code": code + padding, "secrets": AS_JSON})
        assert plainly(result["stdout"]) == "Bearer KEY\n" and service.traces(VALUE) == []
    running = service.occupy()
    waiting = service.submit({"command": "true", "secrets": AS_JSON})
    service.delete(f"/v1/jobs/{waiting}")
    assert service.traces(VALUE) == []
    service.delete(f"/v1/jobs/{running}")
    for path in "/v1/jobs", "/v1/sandboxes":
        assert b"sk-live" not in service.post(path, b'{"secrets": [{"value" "sk-live"}]}').body
    box = service.post("/v1/sandboxes", {"secrets": AS_JSON}).json(201)
    service.post(f"/v1/sandboxes/{box['id']}/exec", {"code": code}).json()
    assert service.traces(VALUE) == [] and VALUE not in str(box)
    service.delete(f"/v1/sandboxes/{box['id']}")
    assert keys_heard(world) == [BEARER] * 3


def test_python_passes_secrets_and_an_upstream_proxy(mayfly, world):
    settings = dict(secrets=AS_JSON, upstream_proxy=f"http://{LOGIN}@localhost:{UPSTREAM}")
    environment = {**mayfly.environment, "MAYFLY_PROGRAM": os.fspath(mayfly.program)}
    world.python(f"""
import os, sys
os.environ.update({environment!r})
sys.path.insert(0, {os.fspath(SOURCE)!r})
import mayfly
code = {CALLER + "call('/echo')"!r}
assert mayfly.run(code, **{settings}).ok
with mayfly.Sandbox(**{settings}) as box:
    assert box.exec(code).ok""")
    assert keys_heard(world) == [BEARER] * 2 and len(world.heard("asked")) == 2
