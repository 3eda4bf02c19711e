"""Writing and reading one file of a lasting sandbox gives the same result through every front."""
import base64
import struct
from types import SimpleNamespace

import pytest

from mayfly import Error, Sandbox
from support.command import complaint
from support.mcp import Mcp, words
from support.package import use_package
from support.policies import set_policy
from support.sandbox import create, succeed  # noqa: F401
from support.service_sandboxes import SMALL, tidy  # noqa: F401

pytestmark = pytest.mark.every_level

STAT = "stat -c '%n %a %u:%g' "


def through_python(**options):
    box = Sandbox(**SMALL, **options)
    return SimpleNamespace(id=box.id, write=box.write, read=box.read)


def through_mcp(mayfly):
    mcp = Mcp(mayfly, "--memory", SMALL["memory"], "--disk", SMALL["disk"])
    id = mcp("create_sandbox")

    def call(tool, **arguments):
        result = mcp.call(tool, sandbox=id, **arguments)
        if result["isError"]:
            raise Error(words(result))
        return words(result).encode()

    def write(path, content, mode=None):
        call("write_file", path=path, content=base64.b64encode(content).decode(), base64=True,
             mode=None if mode is None else f"{mode:04o}")

    return SimpleNamespace(id=id, write=write, read=lambda path: call("read_file", path=path))


@pytest.fixture(params=["command", "service", "mcp"])
def front(request, mayfly, serve, level, monkeypatch):
    use_package(mayfly, monkeypatch)
    if request.param == "mcp":
        return through_mcp(mayfly)
    if request.param == "command":
        return through_python()
    return through_python(url=f"unix://{serve(isolation=level).address}")


def test_modes_owners_and_links_are_kept(mayfly, front):
    def as_root(code):
        return succeed(mayfly("exec", front.id, "-u", "root", "--", "sh", "-c", code))

    as_root("""echo old | tee secret tool target linked >/dev/null
        chmod 600 secret; chmod 6750 tool
        chown 7:8 secret; mkdir sub; ln -s ../target sub/near; ln -s /job/sub/near far
        ln -s absent dangling; ln -s loop loop; ln -s /dev/null device""")
    for path in "secret", "tool", "far", "dangling", "plain":
        front.write(path, b"new")
    front.write("script", b"#!/bin/sh\n")
    front.write("elf", b"\x7fELF")
    front.write("private", b"#!", mode=0o600)
    front.write("linked", b"", mode=0o400)
    listing = as_root(
        STAT + "secret tool target absent plain script elf private linked; cat secret target absent"
        "; echo; readlink far; readlink dangling; ls -A | grep -c mayfly || true")
    assert listing.splitlines() == [
        "secret 600 7:8", "tool 750 0:0", "target 644 0:0", "absent 644 1000:1000",
        "plain 644 1000:1000", "script 755 1000:1000", "elf 755 1000:1000",
        "private 600 1000:1000", "linked 400 0:0", "newnewnew", "/job/sub/near", "absent", "0"]

    assert front.read("far") == b"new"
    assert b"Debian" in front.read("/etc/os-release")
    for path in "loop", "device", "sub":
        with pytest.raises(Error, match=path):
            front.write(path, b"")
        with pytest.raises(Error, match=path):
            front.read(path)
    with pytest.raises(Error, match="octal"):
        front.write("plain", b"", mode=0o4755)


def test_copies_and_a_jobs_files_write_over_too(create, tmp_path):  # noqa: F811
    box = create()
    box.sh("""touch copied given sent; chmod 640 copied given sent; ln -s copied link
        mkdir real; ln -s real folder""")
    (tmp_path / "new").write_text("new")
    (tmp_path / "new").chmod(0o755)
    for destination in "link", "folder":
        succeed(box.mayfly("cp", "new", f"{box.id}:{destination}"))
    job = b'{"command": "./fresh", "files": {"sent": "new", "fresh": "echo ran"}}'
    assert succeed(box.mayfly("exec", box.id, "--job", "-", input=job)) == "ran\n"
    assert box.sh("stat -c %a copied given sent real/new; cat copied given sent",
                  "--in", "new:given") == "640\n640\n640\n755\nnewnewnew"


def test_cp_follows_a_link_only_when_asked_and_brings_none_out(create, tmp_path):  # noqa: F811
    box = create()
    box.sh("mkdir real; echo x >real/file; ln -s /etc/passwd real/inner; ln -s real link")
    assert "-L" in complaint(box.mayfly("cp", f"{box.id}:link", "."))
    done = box.mayfly("cp", "-L", f"{box.id}:link", ".")
    assert (done.returncode, done.stderr) == (0, b"mayfly: left out: link/inner\n")
    assert [path.name for path in (tmp_path / "link").iterdir()] == ["file"]
    assert not (tmp_path / "link").is_symlink()
    assert "--mode" in complaint(box.mayfly("cp", "--mode", "600", "link", f"{box.id}:"))


def test_a_link_gives_a_job_no_rights_that_it_lacks(create):  # noqa: F811
    box = create()
    box.sh("echo x >/tmp/closed; chmod 600 /tmp/closed; ln -s /etc/passwd roots", "-u", "root")
    box.sh("""ln -s /etc/passwd file; ln -s /etc/new dangling; ln -s roots chain
        ln -s /tmp/closed closed""")
    for name in "file", "dangling", "chain", "closed":
        assert "link" in complaint(box.mayfly("cp", "-", f"{box.id}:{name}", input=b"mine"))
    assert "Permission denied" in complaint(box.mayfly("cp", "-L", f"{box.id}:closed", "."))
    assert box.sh("head -c 4 /etc/passwd; test ! -e /etc/new") == "root"


def test_a_jobs_link_to_a_folder_does_not_hide_behind_one_of_roots(create):  # noqa: F811
    box = create()
    box.sh("ln -s /job/data /opt/data", "-u", "root")
    box.sh("ln -s /etc data; ln -s loop loop")
    assert "link leads" in complaint(box.mayfly("cp", "-", f"{box.id}:/opt/data/new", input=b"x"))
    assert "levels" in complaint(box.mayfly("cp", "-", f"{box.id}:loop/new", input=b"x"))
    box.sh("test ! -e /etc/new; mkdir real; ln -sfn real data")
    succeed(box.mayfly("cp", "-", f"{box.id}:/opt/data/new", input=b"x"))
    assert box.sh("cat real/new") == "x"


def test_a_link_leads_to_what_the_users_group_may_write(create):  # noqa: F811
    box = create()
    box.sh("mkdir -m 775 /app; cd /app; touch open shut; chmod 664 open; chgrp -R 1000 .",
           "-u", "root")
    box.sh("ln -s /app /app/open /app/shut .")
    for name in "open", "app/new":
        succeed(box.mayfly("cp", "-", f"{box.id}:{name}", input=b"x"))
    assert "link leads" in complaint(box.mayfly("cp", "-", f"{box.id}:shut", input=b"x"))
    assert box.sh("cat /app/*") == "xx"


@pytest.mark.differs_at("container", "gvisor", reason="they have no extended attributes")
def test_a_file_that_is_written_over_gains_no_acl(create):  # noqa: F811
    box = create()
    acl = struct.pack("<I" + "HHI" * 5, 2, 1, 6, 0, 2, 6, 7, 4, 0, 0, 0x10, 6, 0, 0x20, 0, 0)
    box.sh(f"""touch file; python3 -c 'import os
os.setxattr(".", "system.posix_acl_default", bytes.fromhex("{acl.hex()}"))'""")
    succeed(box.mayfly("cp", "-", f"{box.id}:file", input=b"x"))
    assert box.sh("""python3 -c 'import os; print(os.listxattr("file"))'""") == "[]\n"


@pytest.mark.differs_at("container", "gvisor", reason="the kernel is not the sandbox's own")
def test_no_write_reaches_the_kernels_settings(create):  # noqa: F811
    box = create()
    for path in "/proc/sys/kernel/hostname", "/sys/fs/cgroup/held/memory.max":
        assert path in complaint(box.mayfly("cp", "-", f"{box.id}:{path}", input=b"4096"))
    assert box.sh("hostname") == "mayfly\n"
    assert "not permitted" in complaint(box.mayfly("cp", "-", f"{box.id}:/dev/null", input=b"x"))
    box.sh("test -c /dev/null")


def test_under_a_policys_read_only_no_link_leads_out(mayfly, create):  # noqa: F811
    set_policy(mayfly, tenants={"*": {"read_only": True}})
    box = create()
    box.sh("touch in; ln -s /var/tmp/x far; ln -s ../var/tmp/x up; ln -s in near")
    for name in "far", "up":
        assert "Read-only" in complaint(mayfly("cp", "-", f"{box.id}:{name}", input=b"x"))
    succeed(mayfly("cp", "-", f"{box.id}:near", input=b"written"))
    assert box.sh("ls /var/tmp; cat in") == "written"


@pytest.mark.differs_at("container", "gvisor", reason="files count as memory")
def test_a_write_that_does_not_fit_leaves_the_old_file(create):  # noqa: F811
    box = create()
    box.sh("""echo old >small; fallocate -l 4M large
        fallocate -l $(($(stat -f -c '%a * %S' .) - 2000000)) filler""")
    content = b"x" * (3 << 20)
    assert "no room" in complaint(box.mayfly("cp", "-", f"{box.id}:small", input=content))
    succeed(box.mayfly("cp", "-", f"{box.id}:large", input=content))
    assert box.sh("cat small; wc -c <large; ls -A") == (
        f"old\n{len(content)}\nfiller\nlarge\nout\nsmall\n")


@pytest.mark.differs_at("container", "gvisor", reason="files count as memory")
def test_nor_is_a_file_lost_whose_blocks_would_not_be_freed(create):  # noqa: F811
    box = create()
    box.sh("""fallocate -l 4M linked; ln linked twin
        fallocate -l $(($(stat -f -c '%a * %S' .) - 2000000)) filler""")
    paths = "linked", box.sh("realpath /usr/bin/python3").strip()
    before = box.sh("md5sum " + " ".join(paths))
    for path in paths:
        refused = box.mayfly("cp", "-", f"{box.id}:{path}", input=bytes(3 << 20))
        assert "no room" in complaint(refused)
    assert box.sh("md5sum " + " ".join(paths)) == before


def test_times_last_through_cp(create, tmp_path):  # noqa: F811
    box = create()
    box.sh("mkdir tree; touch -d @1500000000 tree/file; touch -d @1600000000 tree")
    succeed(box.mayfly("cp", f"{box.id}:tree", "."))
    succeed(box.mayfly("cp", "tree", f"{box.id}:back"))
    assert box.sh("stat -c %Y back/file back") == "1500000000\n1600000000\n"
