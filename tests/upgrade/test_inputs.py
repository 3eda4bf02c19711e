"""Whatever a release accepts, today's programs accept. The release itself says what that is."""
import json
import re

import pytest

from support.batches import by_line, jsonl
from support.policies import rule
from upgrade.builds import TODAY, write_config
from upgrade.compare import assert_kept
from upgrade.flags import ask, find_flags

pytestmark = pytest.mark.every_level

# Each is tried for every flag or key, and counts wherever the release takes it. A folder is first,
# since 0.1.0 took any text for --find-links.
FLAG_VALUES = [".", "1", "64M", "container", "A=b", "a.test:443", "8080:80", "127.0.0.1:0", "fd:0",
               "16K", "ok", "job", "user", "0" * 64]
VALUES = [1, 1.5, True, False, "64M", "1.5m", "2", "python", "container", "default", "deny", "flag",
          "approve", "lines", "exact", "tokens", [], ["a.test:443"], {}, {"A": "Yg=="},
          {"float": 0.1}, [{"stdin": "", "expected_stdout": ""}],
          ["code", "command", "env", "stdin", "files"], ["run", "exec", "create", "fork", "cp"],
          ["microvm", "dedicated", "gvisor", "gvisor-first", "container"]]
PLACES_IN_A_POLICY = {
    "file": lambda keys: keys,
    "tenant": lambda keys: {"tenants": {"*": keys}},
    "rule": lambda keys: {"rules": [{**rule("deny", match="a"), **keys}]},
    "when": lambda keys: {"rules": [rule("deny", when=keys)]},
}


def words_of(release, pattern):
    """The strings in the release's C sources that match."""
    return sorted({word for path in (release.source / "tools").rglob("*.[ch]")
                   for word in re.findall(f'"({pattern})"', path.read_text())})


def test_every_command_and_flag_is_offered(release):
    def takes_value(build):
        return {command: {flag: bool(value) for flag, value in flags.items()}
                for command, flags in find_flags(build).items()}

    released = takes_value(release)
    assert released["mayfly image import"]["--tag"] and released["mayfly-vmm"]["--kernel"]
    assert_kept(released, takes_value(TODAY))


def test_every_flag_is_read(release):
    refused = []
    for command, flags in find_flags(release).items():
        form = []
        for flag, value in flags.items():
            forms = [[flag, each] for each in FLAG_VALUES] if value else [[flag]]
            # Some only qualify the flag that is listed before them.
            forms.append(form + forms[0])
            form = next((form for form in forms if ask(release, command, *form).returncode == 0),
                        None)
            assert form, f"FLAG_VALUES has no value for {command} {flag}"
            if (done := ask(TODAY, command, *form)).returncode != 0:
                refused.append(f"{command} {' '.join(form)}: {done.stderr}")
    assert refused == []


def test_every_key_of_a_job_is_read(release, commands):
    released, today = commands
    write_config(released, "policy.json", {"rules": [rule("deny")]})

    def taken(mayfly, members):
        """Nothing runs: a job that is not `invalid` is `denied`."""
        jobs = [{"command": "true", **member} if "command" in member
                else {"lang": "sh", "code": "", **member} for member in members]
        verdicts = by_line(mayfly("batch", "-", input=jsonl(jobs)).stdout, "verdict")
        return [member for member, verdict in zip(members, verdicts, strict=True)
                if verdict == "denied"]

    # A null stands for leaving the key out, but the key must be known.
    nulls = taken(released, [{word: None} for word in words_of(release, "[a-z][a-z0-9_-]*")])
    keys = [key for member in nulls for key in member] + ["lang", "code", "command"]
    assert {"cpu_time", "cpu-time", "files_base64", "fail_fast"} <= set(keys)
    members = nulls + taken(released, [{key: value} for key in keys if key != "id"
                                       for value in VALUES] + [{"id": 1}, {"id": "a"}])
    taken_today = taken(today, members)
    assert [member for member in members if member not in taken_today] == []


@pytest.mark.parametrize("place", PLACES_IN_A_POLICY)
def test_every_key_of_a_policy_is_read(commands, tmp_path, place):
    released, today = commands

    def check(mayfly, keys):
        (tmp_path / "policy").write_text(json.dumps(PLACES_IN_A_POLICY[place](keys)))
        return mayfly("policy", "check", "policy")

    refusal = check(released, {"no key is like this one": 1}).stderr.decode()
    keys = re.search("the keys here are (.*)", refusal)[1].split(", ")
    refused = []
    for key in [*keys, "comment"]:
        values = [value for value in VALUES if check(released, {key: value}).returncode == 0]
        assert values, f"VALUES has no value for {key}"
        refused += [{key: value} for value in values if check(today, {key: value}).returncode]
    assert refused == []


def test_every_language_keeps_its_names(release, commands, tmp_path):
    released, today = commands
    words = words_of(release, "[a-z][a-z0-9+]{0,11}")

    def is_known(mayfly, name):
        (tmp_path / "policy").write_text(json.dumps(PLACES_IN_A_POLICY["when"]({"lang": name})))
        return mayfly("policy", "check", "policy").returncode == 0

    names = [word for word in words if is_known(released, word)]
    assert {"py", "c++"} <= set(names)
    assert [name for name in names if not is_known(today, name)] == []


def test_every_variable_is_still_named_in_a_program(release):
    programs = b"".join(path.read_bytes() for pattern in ("bin/*", "lib/mayfly/mayfly-*")
                        for path in TODAY.prefix.glob(pattern))
    manual = "".join(page.read_text() for page in release.source.glob("docs/*.md"))
    variables = [name for name in words_of(release, "MAYFLY_[A-Z_]+") if name in manual]
    assert "MAYFLY_HOME" in variables
    assert [name for name in variables if name.encode() + b"\0" not in programs] == []


def test_every_public_python_name_takes_what_it_took(release):
    released, today = (json.loads(build.python("python_names.py")) for build in (release, TODAY))
    assert {"mayfly.aio.Sandbox.fork", "mayfly.Result.stdout", "mayfly.ray"} <= set(released)
    required = {name: released[name].pop("required", []) for name in released}
    assert_kept(released, today)
    assert [name for name in released
            if not set(today[name].get("required", [])) <= set(required[name])] == []
