"""A root file system that holds only busybox and the unpacked archive of `make dist`."""
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.command import Mayfly
from support.host import has_virtualization
from support.paths import BUILD

USER, KVM_GROUP = 54321, 54322
# With each character that a dynamic loader treats specially in a search path.
PREFIX = "/opt/may fly:1;$LIB"
HOME = "/home/user"

SET_UP = """
mount -t tmpfs -o mode=755 root "$root"
cd "$root"
mkdir -p bin dev proc ".$prefix" ".$home" old
cp "$busybox" bin/
mount --bind -o ro "$unpacked" ".$prefix"
ln -s "$prefix/bin/mayfly" bin/mayfly
mount -t proc proc proc
mknod -m 666 dev/null c 1 3
[ -z "$kvm_group" ] || { cp -a /dev/kvm dev/; chown "0:$kvm_group" dev/kvm; chmod 660 dev/kvm; }
chown "$user:$user" ".$home"
pivot_root . old
/bin/busybox umount -l /old
/bin/busybox rmdir /old
/bin/busybox --install -s /bin
echo ready
exec /bin/busybox cat
"""


def unpacked():
    found = list(BUILD.glob("tests/dist/mayfly-*/bin"))
    assert found, "run `make test-programs`"
    return found[0].parent


class BareMayfly(Mayfly):
    """`mayfly` in that root, through a link, as a user with no name. `folder` is its home."""

    def __init__(self, pid, started):
        self.root = Path(f"/proc/{pid}/root")
        super().__init__({"HOME": HOME, "PATH": "/bin"}, self.root / HOME[1:], started,
                         "/bin/mayfly")
        self.enter = [shutil.which("nsenter"), f"--target={pid}", "--mount", f"--wdns={HOME}",
                      f"--setuid={USER}", f"--setgid={KVM_GROUP}"]

    def popen(self, *arguments, through=(), **options):
        return super().popen(*arguments, through=[self.enter, through], cwd="/", **options)


@contextmanager
def bare_host(mount_point):
    settings = dict(root=mount_point, unpacked=unpacked(), busybox=shutil.which("busybox"),
                    prefix=PREFIX, home=HOME, user=str(USER), PATH="/usr/sbin:/usr/bin",
                    kvm_group=str(KVM_GROUP) if has_virtualization() else "")
    started = []
    with subprocess.Popen(["unshare", "--mount", "sh", "-ec", SET_UP], env=settings,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        try:
            yield BareMayfly(holder.pid, started)
        finally:
            for process in started:
                with process:
                    process.kill()
