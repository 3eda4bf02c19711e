"""What mayfly-runtime refuses before it starts anything."""
import json
import os

import pytest

from support.bundles import Bundle, bind
from support.policies import set_policy


@pytest.fixture
def bundle(mayfly):
    return Bundle(mayfly)


def without(kind):
    return lambda config: config["linux"]["namespaces"].remove({"type": kind})


def joining(kind, path):
    def change(config):
        without(kind)(config)
        config["linux"]["namespaces"].append({"type": kind, "path": path})
    return change


def with_linux(**fields):
    return lambda config: config["linux"].update(fields)


def with_mount(mount):
    return lambda config: config["mounts"].append(mount)


REFUSED = {
    "the host device /dev/sda: leave out --device and --privileged":
        with_linux(devices=[{"path": "/dev/fuse"}, {"path": "/dev/sda"}]),
    "pods of Kubernetes": lambda config: config.update(
        annotations={"io.kubernetes.cri.container-type": "sandbox"}),
    "the host's network namespace": without("network"),
    "the host's pid namespace": without("pid"),
    "the ipc namespace of another container": joining("ipc", "/proc/1/ns/ipc"),
    "the network namespace of another container": joining("network", "/proc/1/ns/net"),
    "a user namespace": lambda config: config["linux"]["namespaces"].append({"type": "user"}),
    "/dev/zero is a socket, a pipe or a host device": with_mount(bind("/dev/zero", "/zero")),
    "the option 'rshared' of the mount at /a": with_mount(bind("/usr", "/a", "rshared")),
    "with no colon": with_mount(bind("/usr", "/a:/b")),
    "below the root": with_mount(bind("/usr", "/")),
    "cannot find /missing": with_mount(bind("/missing", "/a")),
    "the mount of type 'nfs' at /a": with_mount({"type": "nfs", "destination": "/a"}),
    '"linux.resources.hugepageLimits"': with_linux(resources={"hugepageLimits": [{"limit": 1}]}),
    "at most 64G of memory and 32 CPUs": with_linux(resources={"cpu": {"cpus": "0-31,40"}}),
    '"hooks.createContainer"': lambda config: config.update(
        hooks={"createContainer": [{"path": "/x"}]}),
    '"ociVersion" is \'2.0.0\'': lambda config: config.update(ociVersion="2.0.0"),
    '"args" must be a list': lambda config: config["process"].update(args="true"),
    '"cwd" must be an absolute path': lambda config: config["process"].update(cwd="here"),
    '"user.uid" must be a whole number': lambda config: config["process"]["user"].update(
        uid="1000"),
    '"user.gid" must be from 0': lambda config: config["process"]["user"].update(gid=1 << 32),
    '"root.readonly" must be true or false': lambda config: config["root"].update(readonly="true"),
    "would expose the runtime's state": with_mount(bind("../containers", "/a", "ro")),
    "would expose the host's kernel": lambda config: config["root"].update(path="/"),
    'no "root"': lambda config: config.pop("root"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_honoured_is_refused_by_name(bundle, cause):
    bundle.say("list")
    REFUSED[cause](bundle.config)
    assert cause in bundle.refusal()
    assert json.loads(bundle.say("list", "--json")) == []


def test_the_policy_bounds_binds_and_a_root_before_anything_is_made(bundle, mayfly, tmp_path):
    (bundle.folder / "hosts").touch()
    (tmp_path / "data").mkdir()
    bundle.config["mounts"] += [bind("hosts", "/etc/hosts"), bind(tmp_path / "data", "/a"),
                                bind("/usr", "/a/b")]
    set_policy(mayfly, tenants={"*": {"mounts": [f"{tmp_path}/data:rw"]}})
    assert "asks for /usr:/a/b:rw" in bundle.refusal()
    assert os.listdir(tmp_path / "data") == []
    assert json.loads((mayfly.home / "audit.jsonl").read_text().splitlines()[-1])[
        "verdict"] == "denied"
    bundle.config["root"]["path"] = "/usr/share"
    assert "asks for /usr/share:/:rw" in bundle.refusal()
    bundle.config["root"] = {"path": "root", "readonly": True}
    set_policy(mayfly, tenants={"*": {"max_disk": "1G"}})
    assert "hosts:/etc/hosts:rw" in bundle.refusal()
    (bundle.folder / "root/policy.json").write_text("{}")
    bundle.config["root"]["readonly"] = False
    bundle.write()
    assert "change the policy" in bundle.refusal("--policy", bundle.root / "policy.json", "create",
                                                 "box")


def test_a_configuration_that_is_not_json_has_its_line_named(bundle):
    (bundle.folder / "config.json").write_text('{\n"ociVersion": "1.0.2",\n}')
    assert "config.json, line 3: a comma stands before '}'" in bundle.refusal("create", "box")


def test_a_process_with_a_terminal_needs_a_console_socket(bundle):
    bundle.config["process"]["terminal"] = True
    bundle.write()
    assert "--console-socket" in bundle.refusal("create", "box")
    assert os.listdir(bundle.options[1]) == []


@pytest.mark.parametrize("verb",
                         ["start", "state", "kill", "delete", "ps", "pause", "resume", "exec"])
def test_a_container_must_exist_and_its_id_names_no_other_folder(bundle, verb):
    assert "container does not exist: box" in bundle.refusal(verb, "box")
    assert "is no container's id" in bundle.refusal(verb, "../bundle")
    assert f"usage: mayfly-runtime {verb} " in bundle.refusal(verb)


def test_an_engine_can_delete_a_container_twice(bundle):
    assert bundle.say("--systemd-cgroup", "--cgroup-manager", "disabled", "delete", "--force",
                      "box") == ""


def test_errors_reach_the_log_as_containerd_reads_it(bundle, tmp_path):
    said = bundle.refusal("--log", tmp_path / "log", "--log-format", "json", "start", "box")
    entry = json.loads((tmp_path / "log").read_text())
    assert (entry["level"], f"mayfly-runtime: {entry['msg']}\n") == ("error", said)


def test_what_a_vm_cannot_be_given_later_is_refused(bundle):
    assert "size is fixed" in bundle.refusal("update", "--resources", "-", "box")
    assert "the host's descriptors" in bundle.refusal("create", "--preserve-fds", "1", "box")


def test_features_are_json(bundle):
    assert json.loads(bundle.say("features"))["linux"]["seccomp"] == {"enabled": True}
