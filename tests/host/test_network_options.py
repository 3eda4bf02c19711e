"""Network options that are refused before any sandbox starts."""
import json

import pytest

from support.command import complaint, shell
from support.host import has_virtualization


@pytest.mark.parametrize("option, value, words", [
    ("--allow", "web.test", "must end with a port"),
    ("--allow", "https://web.test", "no scheme"),
    ("--allow", "a*.test:443", "before a domain"),
    ("--allow", "web.test:*", "must end with a port"),
    ("--secret", "KEY", "NAME@HOST:PORT"),
    ("--secret", "HOME@web.test", "must end with a port"),
    ("--secret", "HOME@*:443", "name a host"),
    ("--secret", "NOT_SET@web.test:443", "no variable NOT_SET"),
    ("--upstream-proxy", "socks5://proxy.test", "plain HTTP"),
    ("--upstream-proxy", "", "HOST:PORT"),
    ("--allow", "::1:80", "in brackets"),
    ("-p", "80", "HOSTPORT:PORT"),
    ("-p", "0.0.0.0:80:80", "always 127.0.0.1"),
])
def test_a_mistake_names_its_cure(mayfly, option, value, words):
    assert words in complaint(mayfly.run(option, value, shell("")))


@pytest.mark.skipif(has_virtualization(), reason="this host needs no emulation")
def test_emulation_refuses_a_network_by_name(mayfly):
    for option, value in (("--allow", "web.test:80"), ("-p", "8080:80")):
        line = complaint(mayfly("--emulate", "run", option, value, shell("")))
        assert f"{option} does not work under --emulate" in line
    assert "--emulate" in complaint(mayfly("--emulate", "batch", "--allow", "web.test:80", "-"))


def test_a_batch_publishes_no_port_and_its_jobs_cannot_widen_it(mayfly):
    batch = ["batch", "--isolation", "container"]
    assert "cannot publish" in complaint(mayfly(batch, "-p", "8080:80", "-"))
    for key, value, verdict in (("publish", "8080:80", "invalid"), ("max_transfer", 9, "invalid"),
                                ("upstream_proxy", "a.test:1", "invalid"),
                                ("allow", ["*:1"], "denied"),
                                ("allow", ["web"], "invalid"), ("allow", ["b.test:1"], "denied")):
        line = json.dumps({"command": "true", key: value}).encode()
        done = mayfly(batch, "--allow", "a.test:1", "-", input=line)
        assert json.loads(done.stdout)["verdict"] == verdict


@pytest.mark.parametrize("option, value", [
    ("--secret", "KEY=hunter2@web.test:443"), ("--secret", "hunter2-x@web.test:443"),
    ("--secret", "BROKEN@web.test:443"), ("--upstream-proxy", "http://me:hunter2@proxy.test:x"),
    ("--upstream-proxy", "https://me:hunter2@proxy.test"), ("--upstream-proxy", "me:hunter2"),
    ("--upstream=me:hunter2@proxy.test", "--cold")])
def test_a_mistake_does_not_repeat_a_value(mayfly, option, value):
    done = mayfly.using(BROKEN="hunter2\nmore").run(option, value, shell(""))
    assert "hunter2" not in complaint(done)


@pytest.mark.parametrize("command", ["run", "create", "batch", "serve", "mcp"])
def test_an_upstream_proxy_is_refused_beside_a_star(mayfly, command):
    options = [["--allow", "*:443"], ["--upstream-proxy", "proxy.test:3128"]]
    for order in options, options[::-1]:
        assert "resolves the names" in complaint(mayfly(command, order))


@pytest.mark.parametrize("secrets, words", [
    (["HOME@web.test:443"], "nothing is taken from the host"),
    ([{"name": "HOME", "destinations": ["web.test:443"]}], "nothing is taken from the host"),
    ([{"name": "A", "value": "v", "destinations": []}], "array of HOST:PORT"),
    ([{"name": "A", "value": "a\0b", "destinations": ["web.test:443"]}], "control character"),
    ([{"name": "A", "value": "v" * 8193, "destinations": ["web.test:443"]}], "8192 bytes"),
    ([{"name": "A", "value": "v", "destinations": ["web.test:443"]}] * 2, "given twice"),
    ([{"name": "A", "value": "v", "destinations": ["other.test:443"]}], "neither an --allow"),
])
def test_a_json_job_brings_its_own_values_and_stays_within_its_batch(mayfly, secrets, words):
    line = json.dumps({"command": "true", "secrets": secrets}).encode()
    done = mayfly("batch", "--isolation", "container", "--allow", "web.test:443", "-", input=line)
    assert words in json.loads(done.stdout)["message"]
