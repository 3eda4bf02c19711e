"""`mayfly image build`. Those with --apt need the host's Debian mirror; none needs an index."""
import functools
import http.server
import json
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
import threading
from pathlib import Path

import pytest

from support.command import Mayfly, complaint
from support.marks import needs_root, slow
from support.npm import publish
from support.paths import BUILD, LIB
from support.wheels import make_source, make_wheel

pytestmark = pytest.mark.hang_guard(900)

# What a package's script can find: the test's own file, network interfaces, and a variable.
LOOK_AROUND = """import os, socket
VALUE = [os.path.exists({!r}), [name for _, name in socket.if_nameindex()], os.getenv("SECRET")]
"""
CONFINED = [False, ["lo"], None]
POSTINST = """#!/bin/sh -e
python3 /usr/share/probe/look.py >/usr/share/probe/seen
install -o 33 -g 42 -m 440 /dev/null '/usr/share/probe/an owned file'
install -m 4755 /dev/null /usr/share/probe/set-id
install -d -o daemon /run/probe
[ "${FAKEROOTKEY-}" ] || su -s /bin/sh daemon -c 'touch /run/probe/made'
"""
NUMPY_JOB = """import json, os, sys
preloaded = {"numpy", "fitting"} <= set(sys.modules)
threads = len(os.listdir("/proc/self/task"))
import numpy, fitting
square = numpy.ones((72, 72))  # just large enough for OpenBLAS to share out
print(json.dumps([preloaded, threads, (square @ square).sum(), fitting.VALUE,
                  numpy.random.random(), numpy.random.default_rng().random()]))
"""


def builder(environment, folder, started):
    kept = {name: value for name, value in environment.items()
            if not name.startswith(("PIP_", "MAYFLY_ISOLATION", "MAYFLY_POLICY"))}
    return Mayfly(kept, folder, started).using(
        MAYFLY_HOME=folder / "home", PIP_NO_INDEX="1", SECRET="of the host", TMPDIR="/var/tmp")


@pytest.fixture
def public():
    """A folder that the sandbox's user can reach, which pytest's own are not."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def mayfly(mayfly, tmp_path, public):
    return builder(mayfly.environment, tmp_path, mayfly.started).using(TMPDIR=public)


def build(mayfly, *arguments):
    done = mayfly("image", "build", *arguments)
    assert (done.returncode, done.stdout, done.stderr.decode()) == (0, b"", "")


def folder_of(mayfly, name):
    return mayfly.home / "images/default" / name


def make_deb(folder, postinst, look=""):
    files = {"DEBIAN/control": "Package: probe\nVersion: 1\nArchitecture: all\nMaintainer: none\n"
                               "Description: a test\n",
             "DEBIAN/postinst": postinst, "usr/share/probe/look.py": look}
    for name, text in files.items():
        (folder / "probe" / name).parent.mkdir(0o755, parents=True, exist_ok=True)
        (folder / "probe" / name).write_text(text)
    (folder / "probe/DEBIAN/postinst").chmod(0o755)
    subprocess.run(["dpkg-deb", "--root-owner-group", "-b", folder / "probe"], check=True,
                   stdout=subprocess.DEVNULL)
    return folder / "probe.deb"


@pytest.fixture(scope="module")
def science(tmp_path_factory):
    """A Mayfly that has the image `science`, with a package of every kind."""
    folder = tmp_path_factory.mktemp("science")
    mayfly = builder(os.environ, folder, [])
    look = LOOK_AROUND.format(str(folder))
    deb = make_deb(folder, POSTINST, look + "print(VALUE)")
    make_wheel(folder / "wheels", "fitting", "from helping import VALUE", requires=["helping"])
    for version in "123":
        make_wheel(folder / "wheels", "helping", f"VALUE = {version}", version)
    make_source(folder / "more wheels", "sourced", look)
    (folder / "needs.txt").write_text("fitting\r\nsourced  # only as source\r\n")
    build(mayfly.using(PIP_FIND_LINKS="wheels", PATH=None), "science", "-f", "more wheels",
          "--apt", f"python3-numpy,libopenblas0-pthread,sudo,{deb}", "--pip", "helping>=1,<3",
          "-r", "needs.txt", "--preload", "numpy, fitting")
    return mayfly


@pytest.fixture(scope="module")
def files(science):
    with tarfile.open(folder_of(science, "science") / "rootfs.tar") as archive:
        yield archive


def test_package_scripts_see_nothing_of_the_host(files):
    assert files.extractfile("./usr/share/probe/seen").read().decode() == f"{CONFINED}\n"
    module, = (name for name in files.getnames() if name.endswith("/sourced.py"))
    assert files.extractfile(module).read().decode() == f"VALUE = {CONFINED}"


def test_owners_and_modes_are_kept_but_for_new_set_id_bits(files):
    def rights(name):
        member = files.getmember(name)
        return member.uid, member.gid, member.mode
    assert rights("./usr/share/probe/an owned file") == (33, 42, 0o440)
    assert rights("./usr/share/probe/set-id") == (0, 0, 0o755)
    assert rights("./home/job") == (1000, 1000, 0o755)
    assert rights("./tmp") == (0, 0, 0o1777)
    assert [name for name in files.getnames()
            if name.startswith(("./dev/", "./tmp/")) or name.endswith("/policy-rc.d")] == []
    assert [rights(f"./usr/bin/{name}")[2] for name in ("sudo", "su")] == [0o4755, 0o755]


@needs_root
def test_a_script_can_become_another_user_through_pam(files):
    made = files.getmember("./run/probe/made")
    assert (made.uid, made.gid) == (1, 1)
    assert b"pam_unix" in files.extractfile("./etc/pam.d/common-auth").read()


def test_every_added_module_has_a_pyc_that_python_will_trust(files):
    members = {member.name: member for member in files}
    sources = [Path(name) for name in members
               if name.endswith(("/fitting.py", "/numpy/__init__.py", "/numpy/ma/core.py"))]
    assert len(sources) == 3
    for source in sources:
        compiled, = (name for name in members
                     if name.startswith(f"./{source.parent}/__pycache__/{source.stem}."))
        stamp = int.from_bytes(files.extractfile(compiled).read(12)[8:], "little")
        assert stamp == members[f"./{source}"].mtime


@pytest.mark.parametrize("cpus", [1, pytest.param(2, marks=slow)])
def test_clones_have_numpy_loaded_with_its_threads_and_their_own_random_numbers(science, cpus):
    (science.folder / "job.py").write_text(NUMPY_JOB)
    twice = [LIB / "rig", "sh", "-c", '"$@" && "$@"', "-"]
    done = science.run("--image", "science", "--cpus", cpus, "--timeout", "5m", "job.py",
                       through=twice)
    assert (done.returncode, done.stderr) == (0, b"")
    first, second = map(json.loads, done.stdout.splitlines())
    assert first[:4] == second[:4] == [True, cpus, 72**3, 2]
    assert len({*first[4:], *second[4:]}) == 4


@pytest.mark.parametrize("arguments, named", [
    ([], "name the image"),
    (["a", "--apt", "curl", "wget"], "commas"),
    (["python", "--apt", "curl"], "built"),
    (["a", "--base", "absent"], "'absent'"),
    (["a", "--apt", "Curl"], "'Curl'"),
    (["a", "--apt", "absent.deb"], "'absent.deb'"),
    (["a", "--apt", ","], "empty"),
    (["a", "--pip", "--pre"], "'--pre'"),
    (["a", "-r", "absent.txt"], "'absent.txt'"),
    (["a", "--pip", "b", "--find-links", "absent"], "'absent'"),
    (["a", "--preload", "scikit-learn"], "'scikit-learn'")])
def test_a_mistake_in_the_arguments_is_named(mayfly, arguments, named):
    assert named in complaint(mayfly("image", "build", arguments))


@pytest.mark.parametrize("arguments, named", [
    (["--preload", "json,nonesuch"], "cannot preload 'nonesuch': ModuleNotFoundError"),
    pytest.param(["--pip", "nonesuch"], "pip finds no 'nonesuch'", marks=slow),
    pytest.param(["--apt", "python3.nump"], "no package 'python3.nump'", marks=slow),
    pytest.param(["--apt", "busybox-static"], "conflicts with the base's busybox,", marks=slow),
    pytest.param(["--apt", "probe.deb"], "probe package post-installation script", marks=slow)])
def test_a_failed_build_says_why_and_keeps_the_earlier_image(science, public, arguments, named):
    make_deb(science.folder, "#!/bin/sh\nexit 1\n")
    before = sorted(science.home.glob("images/*/*")), folder_of(science, "science").resolve()
    assert named in complaint(science.using(TMPDIR=public)("image", "build", "science", arguments))
    assert before == (sorted(science.home.glob("images/*/*")),
                      folder_of(science, "science").resolve())
    assert list(public.iterdir()) == []


@pytest.mark.parametrize("whom", ["mayfly", pytest.param("all", marks=slow)])
def test_a_killed_build_keeps_the_earlier_image_and_its_files_go(science, public, whom):
    mayfly, before = science.using(TMPDIR=public), folder_of(science, "science").resolve()
    wheel = make_wheel(science.folder, "stalling", "print('stalled', flush=True)\n"
                                                   "import signal; signal.pause()")
    process = mayfly.popen("image", "build", "science", "--verbose", "--pip", wheel,
                           "--preload", "stalling", start_new_session=True)
    assert b"stalled\n" in iter(process.stderr.readline, b"")
    (os.killpg if whom == "all" else os.kill)(process.pid, signal.SIGKILL)
    process.communicate()
    assert folder_of(science, "science").resolve() == before and before.exists()
    if whom == "all":
        complaint(mayfly("image", "build", "other", "--preload", "nonesuch"))
    assert list(public.iterdir()) == []


def test_an_index_gives_wheels_and_sources_only_when_asked(mayfly, tmp_path):
    make_wheel(tmp_path / "index/remote", "remote", "VALUE = 1")
    make_source(tmp_path / "index/sourced", "sourced", "VALUE = 2")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        online = mayfly.using(PIP_NO_INDEX=None, no_proxy="localhost",
                              PIP_INDEX_URL=f"http://localhost:{server.server_port}/")
        build(online, "first", "--pip", "remote", "--preload", "remote")
        second = ["second", "--base", "first", "--pip", "sourced", "--preload", "sourced"]
        assert "--allow-source" in complaint(online("image", "build", second))
        build(online, second, "--allow-source")
        server.shutdown()
    described = json.loads((folder_of(mayfly, "second") / "image.json").read_text())
    assert described["preload"] == ["remote", "sourced"]
    with tarfile.open(folder_of(mayfly, "second") / "rootfs.tar") as archive:
        assert "./etc/resolv.conf" not in archive.getnames()


def test_npm_packages_install_with_no_network_for_their_scripts(mayfly, tmp_path):
    (tmp_path / "index").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "index")
    look = "node -p \"Object.keys(os.networkInterfaces()) + ' ' + process.env.SECRET\" >>seen"
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        publish(tmp_path / "index", url, "part", "module.exports = 42", scripts={"install": look})
        publish(tmp_path / "index", url, "tool",
                "#!/usr/bin/env node\nconsole.log(require('part'))", ["part"], bin="index.js")
        online = mayfly.using(npm_config_registry=url, no_proxy="127.0.0.1")
        build(online, "web", "--npm", "index/tool.tgz")
        server.shutdown()
    code = """import part from 'part'; import {execSync} from 'child_process'
        console.log(part, String(execSync('tool; cat /node_modules/part/seen')))"""
    assert mayfly.output("--isolation", "container", "--image", "web", "--lang", "js", "-c",
                         code) == "42 42\nlo undefined\n\n"


@slow
@needs_root
def test_an_ordinary_user_builds_with_apt(public):
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, public / part)
    (public / "home").mkdir()
    os.chown(public / "home", 54321, 54321)
    subprocess.run([public / "bin/mayfly", "image", "build", "own", "--apt", "python3-six",
                    "--preload", "six"], user=54321, group=54321, extra_groups=[], cwd="/",
                   env={"MAYFLY_HOME": public / "home"}, check=True)
    with tarfile.open(public / "home/images/default/own/rootfs.tar") as archive:
        assert archive.getmember("./usr/lib/python3/dist-packages/six.py").uid == 0
        assert archive.getmember("./job").uid == 1000
