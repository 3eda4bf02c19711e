"""`*` for any host, and --upstream-proxy, at the container level."""
import json
from urllib.parse import quote

import pytest

from support.command import complaint, shell
from support.host import read_proc
from support.marks import needs_root
from support.policies import set_policy
from support.sandbox import create  # noqa: F401
from support.world import CLIENT, allow, audited, client, refused
from support.world_http import BEYOND, LOGIN, LOGIN_TOKEN
from support.world_servers import ECHO, FAR, PRIVATE, PUBLIC, SOURCE, UPSTREAM

pytestmark = needs_root
PROXY = f"localhost:{UPSTREAM}"
THROUGH_PROXY = ["--upstream-proxy", f"http://{quote(LOGIN, safe=':')}@{PROXY}/"]


@pytest.fixture
def mayfly(mayfly, world):
    return world.around(mayfly).using(MAYFLY_ISOLATION="container")


def test_star_star_opens_every_port_and_the_address_rules_still_hold(mayfly, world):
    inner = [f"{host}:{ECHO}" for host in (
        "127.0.0.1", "0x7f.1", "localhost", "loop.test", PRIVATE, PUBLIC, "198.51.100.1",
        "[2001:db8:1::1]", "[::ffff:198.51.100.1]", "*", "*.test")]
    job = client(f"print(echoes('far.test'), status('{FAR}:1')[:3], "
                 f"{{status(each)[:3] for each in {inner}}})")
    assert mayfly.output(allow("*:*"), job) == "True 502 {'403'}\n"
    assert world.log("reached") == [FAR]


def test_what_is_named_beside_a_star_is_reached_as_before(mayfly):
    job = client(f"print([echoes(each) for each in ('web.test', 'other.test', '{PRIVATE}')])")
    options = allow("*:*", f"web.test:{ECHO}", f"{PRIVATE}:{ECHO}")
    assert mayfly.output(options, job) == "[True, False, True]\n"


def test_a_policy_allows_a_star_only_by_listing_it(mayfly):
    for listed, asked, verdict in [("*.test:443", "*:443", "denied"), ("*:443", "*:*", "denied"),
                                   ("*:443", f"{PRIVATE}:443", "denied"), ("*:*", "*:443", "ok"),
                                   ("*:443", "*.test:443", "ok")]:
        set_policy(mayfly, tenants={"*": {"allow": [listed]}})
        mayfly.result(allow(asked), shell("")).expect(verdict)


def test_a_tenant_that_may_have_a_star_cannot_name_the_host(mayfly, world, create):  # noqa: F811
    hosts = ["far.test", "web.test", PUBLIC]
    named = [f"{host}:{ECHO}" for host in hosts]
    code = f"print([host for host in {hosts} if echoes(host)])"
    line = json.dumps({"lang": "python", "code": CLIENT + code, "allow": named}).encode()
    done = mayfly("batch", allow("*:*"), "-", input=line)
    assert json.loads(done.stdout)["stdout"] == "['far.test']\n"
    set_policy(mayfly, tenants={"*": {"allow": [f"*:{ECHO}", named[1]]}})
    create(allow(*named)).result(client(code)).expect("ok", stdout="['far.test', 'web.test']\n")
    result = mayfly.result(THROUGH_PROXY, allow(named[0]), shell("")).expect("denied")
    assert "upstream proxy" in result["message"]


def test_lookups_cannot_fill_the_audit_log_or_use_up_connections(mayfly):
    job = client("print({echoes(f'{n}.leak.test') for n in range(9)}, echoes('web.test'))")
    result = mayfly.result("--max-connections", 2, allow(f"web.test:{ECHO}"), job)
    assert result.expect("ok", stdout="{False} True\n")["network"]["refused"] == 9
    assert [each.get("outcome") for each in audited(mayfly, result["id"])].count("refused") == 2


def test_the_longest_allowlist_and_more_names_than_there_are_addresses_work(mayfly):
    ports = [*range(1, 255), ECHO]
    job = client("for n in range(8200): socket.gethostbyname(f'{n}.pool.test')\n"
                 "print(echoes('a.pool.test'), echoes('::1'))")
    options = allow(f"*.pool.test:{ECHO}", *(f"[::1]:{port}" for port in ports))
    assert mayfly.output(options, job) == "True True\n"


def test_the_upstream_proxy_resolves_allowed_names_and_hears_of_no_other(mayfly, world):
    job = client(f"early = dial('{BEYOND}', {SOURCE}).makefile('rb').read(99)\n"
                 f"print(echoes('{BEYOND}'), len(early), status('web.test:{ECHO}')[:3],"
                 "echoes('127.0.0.1'))")
    options = allow(f"{BEYOND}:{ECHO}", f"{BEYOND}:{SOURCE}", f"127.0.0.1:{ECHO}")
    result = mayfly.result(THROUGH_PROXY, options, job).expect("ok", stdout="True 99 403 True\n")
    assert [each["line"].split()[1] for each in world.heard("asked")] == [
        f"{BEYOND}:{SOURCE}", f"{BEYOND}:{ECHO}"]
    assert world.log("queries") == [] and refused(result) == [f"web.test:{ECHO}"]
    assert LOGIN_TOKEN not in (mayfly.home / "audit.jsonl").read_text()


def test_plain_http_passes_a_proxy_that_refuses_connect_and_names_no_other_site(mayfly, world):
    job = client(rf"""
peer = dial('{BEYOND}', 80)
peer.sendall(b'GET /one HTTP/1.1\r\nHost: web.test\r\n\r\nGET /forbidden HTTP/1.1\r\n\r\n'
             b'GET http://web.test/ HTTP/1.1\r\n\r\n')
print(peer.makefile().read())""")
    text = mayfly.output(THROUGH_PROXY, allow(f"{BEYOND}:80"), job)
    assert f"\nhttp://{BEYOND}:80/one\n" in text and "HTTP/1.1 400 " in text
    assert "Proxy-Authorization" in text and LOGIN_TOKEN[:12] not in text
    assert "web.test" not in str(world.heard("asked"))


def test_a_wrong_password_is_named_for_plain_http_too(mayfly):
    done = mayfly.run("--upstream-proxy", f"me:wrong@{PROXY}", allow(f"{BEYOND}:80"),
                      shell(f"curl -f http://{BEYOND}/"))
    assert b"wants another user and password" in done.stderr


def test_a_password_can_come_from_a_variable_and_is_never_listed(mayfly, create):  # noqa: F811
    user, password = LOGIN.split(":")
    box = create("--upstream-proxy", f"{user}@{PROXY}", allow(f"{BEYOND}:{ECHO}"),
                 command=mayfly.using(MAYFLY_UPSTREAM_PASSWORD=password))
    box.result(client(f"print(echoes('{BEYOND}'))")).expect("ok", stdout="True\n")
    assert box.listed()["upstream_proxy"] == PROXY
    assert password not in read_proc(box.listed()["keeper_pid"], "environ")
    assert LOGIN_TOKEN not in (mayfly.home / f"sandboxes/{box.id}.json").read_text()


@pytest.mark.parametrize("options, words", [
    (["--upstream-proxy", PROXY], "wants a user and password"),
    (["--upstream-proxy", f"me:wrong@{PROXY}"], "does not accept the user and password"),
    (THROUGH_PROXY, "answered with status 403"),
    (["--upstream-proxy", "127.0.0.1:1"], "the upstream proxy is down"),
    (["--upstream-proxy", f"127.0.0.1:{ECHO}"], "no answer in HTTP"),
    ([], "try --upstream-proxy"),
])
def test_a_failure_says_what_to_do(mayfly, world, options, words):
    done = mayfly.using(https_proxy=THROUGH_PROXY[1]).run(
        options, allow(f"gone.test:{ECHO}"), client("exit(not echoes('gone.test'))"))
    assert done.returncode == 1 and words in done.stderr.decode()
    assert options or world.heard("asked") == []


def test_an_upstream_proxy_that_has_no_address_stops_the_job(mayfly):
    done = mayfly.run("--upstream-proxy", "gone.test:1", allow("web.test:1"), shell(""))
    assert "cannot find the upstream proxy gone.test" in complaint(done)
