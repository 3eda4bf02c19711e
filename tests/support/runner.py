"""The agent's side of guest/runners/handover.h, to try a warm runner with no VM around it."""
import os
import socket
import struct
import subprocess

from support.paths import BUILD

SOCKET_FD, UNUSED_FD, LIBRARY_FD = 61, 62, 63


def pack(texts):
    return b"".join(os.fsencode(text) + b"\0" for text in texts)


def run_warm_python(python, script, environment):
    """Like subprocess.run of `python script` in the script's folder, with the output captured."""
    ours, theirs = socket.socketpair()
    with ours, open(BUILD / "runners/python.so", "rb") as library, \
            open(os.memfd_create("unused"), "wb") as unused:
        unused.truncate(8)
        places = {SOCKET_FD: theirs, UNUSED_FD: unused, LIBRARY_FD: library}
        moves = " ".join(f"{to}<&{file.fileno()}-" for to, file in places.items())
        with theirs:
            process = subprocess.Popen(
                ["bash", "-c", f'exec env -i "$@" {moves}', "-",
                 *map("=".join, environment.items()), f"LD_PRELOAD=/proc/self/fd/{LIBRARY_FD}",
                 python, "-c", ""],
                pass_fds=[file.fileno() for file in places.values()], cwd=script.parent, text=True,
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert ours.recv(1) and ours.send(b"\0") and ours.recv(1), process.communicate()
        arguments = pack([python, script.name])
        variables = pack(map("=".join, environment.items()))
        ours.sendall(struct.pack("5I", 2, len(arguments), len(environment), len(variables), 0)
                     + arguments + variables)
        stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
