"""Secrets, an upstream proxy and ports on a real sandbox. tests/host has the details of each."""
import base64
import re

import pytest

from support.command import shell
from support.marks import needs_root, slow
from support.npm import publish
from support.ports import DEV_SERVER, SERVE
from support.sandbox import Sandbox, create, succeed  # noqa: F401
from support.secrets import SECRET, URL, VALUE, caller, keys_heard, with_secret
from support.shapes import SMALL
from support.world import allow, client
from support.world_http import BEYOND, LOGIN
from support.world_servers import ECHO, FAR, UPSTREAM

pytestmark = [needs_root, pytest.mark.every_level]
CALL = 'curl -sS -H "Authorization: $KEY" ' + URL + "/echo"
PLACEHOLDER = "mayfly_secret_[0-9a-f]{32}"

# The search must not put the value in the guest, so it knows only a pattern that matches it.
PATTERN = "".join(f"[{letter}]" for letter in VALUE[-12:])
SEARCH = f"""
import glob, re
def places():
    for process in glob.glob('/proc/[0-9]*'):
        try:
            yield open(process + '/environ', 'rb').read() + open(process + '/cmdline', 'rb').read()
            with open(process + '/mem', 'rb', 0) as memory:
                maps = open(process + '/maps').read()
                for start, end in re.findall(r'^(\\w+)-(\\w+) rw', maps, re.M):
                    memory.seek(int(start, 16))
                    yield memory.read(min(int(end, 16) - int(start, 16), 4 << 20))
        except OSError:
            pass
    for path in glob.glob('/dev/shm/*') + glob.glob('/etc/*') + glob.glob('/job/*'):
        if os.path.isfile(path):
            yield open(path, 'rb').read()
open('reply', 'wb').write(call('/echo').read())
found = b''.join(places())
show(KEY.encode() in found, re.search({PATTERN.encode()!r}, found))
"""


@pytest.fixture
def mayfly(mayfly, world):
    return with_secret(mayfly, world)


def test_root_in_the_guest_uses_a_secret_and_cannot_find_it(mayfly, world):
    output = mayfly.output(SECRET, "-u", "root", "--timeout", "170s", caller(SEARCH))
    assert output == "True|None\n" and keys_heard(world) == [f"Bearer {VALUE}"]


def test_an_upstream_proxy_leads_to_a_name_that_only_it_knows(mayfly):
    options = ["--upstream-proxy", f"{LOGIN}@localhost:{UPSTREAM}", allow(f"{BEYOND}:{ECHO}")]
    assert mayfly.output(options, client(f"print(echoes('{BEYOND}'))")) == "True\n"


@pytest.mark.hang_guard(400)
@pytest.mark.differs_at("container", "gvisor", "gvisor-first", reason="a sandbox cannot be saved")
def test_a_fork_has_the_network_and_secrets_and_a_snapshot_has_neither(
        mayfly, world, create):  # noqa: F811
    box = create(SECRET, allow(f"*.test:{ECHO}"))
    assert re.fullmatch(PLACEHOLDER, box.sh(f"cp $SSL_CERT_FILE first.pem; {CALL}"))
    cached = box.sh("getent ahostsv4 far.test").split()[0]
    # The value and the authorities come from the original, and not from whoever forks it.
    fork = Sandbox(mayfly, mayfly.using(KEY=None, SSL_CERT_FILE=None)("fork", box.id))
    assert re.fullmatch(PLACEHOLDER, fork.sh(f"{CALL} --cacert first.pem"))
    for each in fork, box:
        each.result(client(f"print(echoes('{cached}'))")).expect("ok", stdout="True\n")
    assert keys_heard(world) == [VALUE] * 2 and world.log("reached")[-2:] == [FAR] * 2

    succeed(mayfly("snapshot", box.id, "networked"))
    # These hold all of the guest's memory and disk.
    saved = [file.read_bytes() for file in mayfly.home.glob("snapshots/*/networked/*")
             if "image" not in file.name and "rootfs" not in file.name]
    assert any(b"mayfly_secret_" in each for each in saved)
    assert not any(VALUE.encode() in each for each in saved)
    job = client("print(echoes('web.test'), 'http_proxy' in os.environ, 'KEY' in os.environ)")
    assert mayfly.output("--from", "networked", job) == "False False False\n"
    assert mayfly.output("--from", "networked", allow(f"web.test:{ECHO}"), job) == \
        "True True False\n"
    succeed(mayfly("snapshots", "rm", "networked"))


def test_a_port_of_a_running_sandbox_is_reached_from_the_host_and_through_the_service(
        mayfly, world, create, serve, level):  # noqa: F811
    box = create("--in", DEV_SERVER)
    box.sh(SERVE)
    if level == "microvm":
        box = Sandbox(mayfly, mayfly("fork", box.id))
    address = succeed(mayfly("port", box.id, 8000)).strip()
    assert '"GET /a HTTP/1.1"' in world.python(
        f"import os; os.system('curl -sS --noproxy 127.0.0.1 http://{address}/a')")
    reply = serve(SMALL, isolation=level, mayfly=mayfly).get(f"/v1/sandboxes/{box.id}/ports/8000/b")
    assert reply.json()["line"] == "GET /b HTTP/1.1"


@slow
@pytest.mark.hang_guard(1800)
def test_git_npm_wget_and_node_trust_the_authority(mayfly, world):
    publish(world.folder, URL, "answer", "console.log(6 * 7)")
    (world.folder / "project/info").mkdir(parents=True)
    (world.folder / "project/info/refs").write_text(f"{'1' * 40}\trefs/heads/main\n")
    (world.folder / "project/HEAD").write_text("ref: refs/heads/main\n")
    job = shell(f"""set -e
        git -c http.extraHeader="Authorization: Basic $(printf me:$KEY | base64 -w0)" \
            ls-remote --heads {URL}/project | cut -f2
        npm install --registry {URL} --{URL[6:]}/:_authToken=$KEY --no-audit --no-update-notifier \
            answer >/dev/null && node node_modules/answer
        wget -qO- --header "Authorization: $KEY" {URL}/hello
        node -e 'fetch("{URL}/echo", {{headers: {{authorization: process.env.KEY}}}})
            .then(reply => reply.text()).then(text => console.log(text == process.env.KEY))'""")
    result = mayfly.result(SECRET, "--image", "dev", "--timeout", "25m", job)
    result.expect("ok", stdout="refs/heads/main\n42\nhello\ntrue\n")
    basic = "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert set(keys_heard(world)) == {basic, f"Bearer {VALUE}", VALUE}
