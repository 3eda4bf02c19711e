"""Finding and reading the policy, and `dedicated_to`. No job here may start a sandbox."""
import json
import subprocess

import pytest

from support.command import complaint, shell

JOB = shell("echo ran")
LEVELS = ["container", "gvisor", "gvisor-first", "microvm", "dedicated"]
WITH_SYSTEM_POLICY = 'mount -t tmpfs etc /etc && mkdir /etc/mayfly && ' \
    'printf %s "$0" >/etc/mayfly/policy.json && exec "$@"'


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def bound_to(tenant):
    return json.dumps({"dedicated_to": tenant})


def denial(mayfly, *arguments, **options):
    result = mayfly.result(*arguments, JOB, **options)
    result.expect("denied", status=126, stdout="", start=None)
    assert all(path.name.startswith("audit") for path in mayfly.home.iterdir())
    return result["message"]


@pytest.fixture
def system_policy():
    """Gives a command behind which /etc, in a mount namespace of its own, holds a policy."""
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this user cannot make a mount namespace")
    return lambda text: ["unshare", "-rm", "sh", "-c", WITH_SYSTEM_POLICY, text]


def test_dedicated_is_denied_on_an_unbound_host(fresh_mayfly):
    assert '"dedicated_to": "acme"' in denial(
        fresh_mayfly, "--isolation", "dedicated", "--tenant", "acme")


@pytest.mark.parametrize("isolation", LEVELS)
def test_a_bound_host_denies_other_tenants_at_every_level(fresh_mayfly, tmp_path, isolation):
    policy = write(tmp_path / "p.json", bound_to("acme"))
    for tenant in ([], ["--tenant", "other"], ["--tenant", "ACME"]):
        message = denial(fresh_mayfly, "--policy", policy, "--isolation", isolation, tenant)
        assert "'acme'" in message and str(policy) in message


def test_a_denied_job_starts_no_rig(fresh_mayfly):
    denial(fresh_mayfly.using(MAYFLY_EMULATE="1"), "--isolation", "dedicated")


def test_the_option_comes_before_xdg_and_xdg_before_home(fresh_mayfly, tmp_path):
    write(tmp_path / "me/.config/mayfly/policy.json", bound_to("home"))
    write(tmp_path / "config/mayfly/policy.json", bound_to("xdg"))
    mayfly = fresh_mayfly.using(HOME=tmp_path / "me")
    assert "'home'" in denial(mayfly.using(XDG_CONFIG_HOME=None))
    assert "'xdg'" in denial(mayfly)
    assert "'option'" in denial(mayfly, "--policy", write(tmp_path / "p.json", bound_to("option")))


@pytest.mark.parametrize("users", ["{}", bound_to("default")])
def test_nothing_loosens_the_system_policy(fresh_mayfly, tmp_path, system_policy, users):
    policy = write(tmp_path / "config/mayfly/policy.json", users)
    for option in ([], ["--policy", policy]):
        message = denial(fresh_mayfly, option, through=system_policy(bound_to("acme")))
        assert "/etc/mayfly/policy.json" in message


def test_a_user_cannot_bind_the_host_that_the_system_demands(fresh_mayfly, tmp_path, system_policy):
    system = json.dumps({"tenants": {"*": {"min_isolation": "dedicated"}}})
    policy = write(tmp_path / "p.json", bound_to("default"))
    assert "/etc/mayfly/policy.json" in denial(
        fresh_mayfly, "--policy", policy, "--isolation", "dedicated", through=system_policy(system))


def test_the_system_policy_does_not_loosen_the_users(fresh_mayfly, tmp_path, system_policy):
    policy = write(tmp_path / "p.json", bound_to("acme"))
    assert str(policy) in denial(
        fresh_mayfly, "--policy", policy, through=system_policy(bound_to("default")))


def test_a_mistake_in_the_system_policy_stops_everything(mayfly, tmp_path, system_policy):
    done = mayfly.run("--policy", write(tmp_path / "p.json", "{}"), JOB, through=system_policy("{"))
    assert "/etc/mayfly/policy.json, line 1" in complaint(done)


@pytest.mark.parametrize("text, line, cause", [
    ("", 1, "empty"),
    ("\n\n[]", 3, "object"),
    ('{\n"dedicated_to": "acme",\n}', 3, "a comma stands before"),
    ('{\n"comment": null}', 2, '"comment" must be a string'),
    ('{\n// no miners\n}', 2, "no comments"),
    ("{'rules': []}", 1, "double quotes"),
    ('{\u201crules\u201d: []}', 1, "double quotes"),
    ('{"version": 1\n"rules": []}', 2, "comma is missing"),
    ('{"rules": [', 1, "ends too soon"),
    ('{}\n{}', 2, "more follows"),
    ('{"dedicated_to": "a",\n"dedicated_to": "b"}', 2, "duplicate"),
    ('{"version": 1,\n\n"dedicate_to": "acme"}', 3, 'did you mean "dedicated_to"'),
    ('{"dedicated\\u005fto":\n"a",\n"\\"\\u001b": 1}', 3, 'unknown key ""\\x1b"'),
    ('{\n"dedicated_to": null}', 2, "tenant's name"),
    ('{\n"dedicated_to": ""}', 2, "tenant's name"),
    ('{\n"dedicated_to": ["acme"]}', 2, "tenant's name"),
    ('{"dedicated_to": "default\\u0000x"}', 1, "u0000"),
    ('{"version": 2}', 1, '"version": 1'),
])
def test_a_mistake_is_named_with_its_line(mayfly, tmp_path, text, line, cause):
    policy = write(tmp_path / "p.json", text)
    said = complaint(mayfly.run("--policy", policy, JOB))
    assert f"{policy}, line {line}: " in said and cause in said


def test_a_policy_that_cannot_be_read_is_not_taken_for_none(mayfly, tmp_path):
    assert "No such file" in complaint(mayfly.run("--policy", "missing.json", JOB))
    assert "Is a directory" in complaint(mayfly.run("--policy", tmp_path, JOB))
    folder = tmp_path / "config/mayfly"
    folder.parent.mkdir()
    folder.symlink_to("gone")
    assert "cannot read the policy" in complaint(mayfly.run(JOB))
    folder.unlink()
    folder.mkdir()
    (folder / "policy.json").symlink_to("gone")
    assert "cannot read the policy" in complaint(mayfly.run(JOB))


def test_doctor_shows_the_binding_and_a_mistake(mayfly, tmp_path):
    def findings():
        return {item["name"]: item for item in json.loads(mayfly("doctor", "--json").stdout)}

    policy = write(tmp_path / "config/mayfly/policy.json", bound_to("acme"))
    assert "'acme'" in findings()["dedicated"]["detail"]
    policy.write_text("{")
    finding = findings()["policy"]
    assert not finding["ok"] and "line 1" in finding["detail"]
