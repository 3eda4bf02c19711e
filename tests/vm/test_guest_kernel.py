"""What the guest kernel offers to programs, and what it keeps for root."""
from support.command import python, shell
from support.shapes import ROOT_USER

# Prints, for each interface that kernel-config/root-only.patch guards, whether it can be used.
PROBE = """
import ctypes, errno, fcntl, socket, struct, sys
CLONE_NEWUSER, CLONE_NEWNET, NETLINK_NETFILTER, SIOCBRADDBR = 0x10000000, 0x40000000, 12, 0x89a0
if sys.argv[1:]:
    assert ctypes.CDLL(None).unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0

def nftables():
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    get_generation, error = 10 << 8 | 16, 2
    link.send(struct.pack("IHHII4x", 20, get_generation, 1, 1, 0))
    kind, code = struct.unpack_from("4xH10xi", link.recv(4096))
    if kind == error:
        raise OSError(-code, "")

def bridge(): fcntl.ioctl(socket.socket(), SIOCBRADDBR, b"bridge0".ljust(16, b"\\0"))
def packet(): socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
def raw(): socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
def legacy(): socket.socket().getsockopt(socket.IPPROTO_IP, 64, 84)

for probe in nftables, bridge, packet, raw, legacy:
    try:
        probe()
        print("open")
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def test_netfilter_is_for_the_real_root_and_not_a_user_namespaces(mayfly):
    assert mayfly.output(ROOT_USER, python(PROBE)).split() == [
        "open", "open", "open", "open", "ENOPROTOOPT"]
    # The raw socket shows that the job does have its namespace's capabilities.
    assert mayfly.output(python(PROBE), "unshare").split() == [
        "EPERM", "EPERM", "EPERM", "open", "ENOPROTOOPT"]


def test_landlock_dnotify_and_inotify_work_without_root(mayfly):
    assert mayfly.output(python("""
import ctypes, fcntl, os, signal, struct
libc = ctypes.CDLL(None)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fcntl.fcntl(os.open(".", os.O_RDONLY), fcntl.F_NOTIFY, fcntl.DN_CREATE)
open("new", "w")
print(signal.sigwait([signal.SIGIO]).name, open("/proc/sys/fs/inotify/max_user_watches").read())

create_ruleset, restrict_self, no_new_privs, read_file = 444, 446, 38, 1 << 2
rules = libc.syscall(create_ruleset, struct.pack("Q", read_file), 8, 0)
assert libc.prctl(no_new_privs, 1, 0, 0, 0) == 0 and libc.syscall(restrict_self, rules, 0) == 0
try:
    open("new")
except PermissionError:
    print("confined")
""")).split() == ["SIGIO", "1048576", "confined"]


def test_root_has_tun_devices_policy_routing_and_the_controllers_of_a_jvm(mayfly):
    lines = mayfly.output(ROOT_USER, python("""
import fcntl, os, struct
TUNSETIFF, IFF_TUN = 0x400454ca, 1
fcntl.ioctl(os.open("/dev/net/tun", os.O_RDWR), TUNSETIFF, struct.pack("16sH22x", b"t0", IFF_TUN))
os.system("ls /sys/class/net; ip rule add from 10.1.0.0/16 table 7 && ip rule | grep -c 10.1.0.0")
os.system("cut -f 1 /proc/cgroups")""")).split()
    assert lines[:3] == ["lo", "t0", "1"]
    assert {"cpuset", "cpu", "cpuacct", "memory", "pids"} <= set(lines)


def test_an_engine_can_build_an_overlay_where_it_keeps_its_layers(mayfly):
    assert mayfly.output(ROOT_USER, shell("""
        for folder in docker containerd containers/storage; do
            cd /var/lib/$folder && mkdir upper work merged &&
            mount -t overlay -o lowerdir=/etc,upperdir=upper,workdir=work none merged &&
            cat merged/hostname
        done""")) == "mayfly\n" * 3
    refused = mayfly.result(ROOT_USER, "--read-only", shell("touch /var/lib/docker/x"))
    assert "Read-only" in refused.expect("failed")["stderr"]


def test_only_the_agent_can_put_off_the_freeing_of_a_process(mayfly):
    code = "import ctypes; print(ctypes.CDLL(None, use_errno=True).prctl(0x4d460001), " \
        "ctypes.get_errno())"
    assert mayfly.output(python(code)) == "-1 1\n"
