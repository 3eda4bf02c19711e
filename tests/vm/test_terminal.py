"""`run -t`, driven through tmux as a person would."""
import os
import shlex
import signal
import subprocess

import pytest

from support.host import wait_until
from support.paths import BIN
from support.shapes import SMALL

pytestmark = pytest.mark.every_level


class Window:
    """A shell in a tmux server of its own."""

    def __init__(self, mayfly, folder):
        self.command = ["tmux", "-f", "/dev/null", "-S", str(folder / "tmux")]
        self.environment = mayfly.environment
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "-c", str(folder), "sh")
        self.terminal = self.tmux("display", "-p", "#{pane_tty}").strip()
        # Until the shell runs, tmux may still be changing the terminal's settings.
        self.enter("echo ready$((1 + 1))")
        self.wait_for("ready2")

    def tmux(self, *words):
        return subprocess.run([*self.command, *words], env=self.environment, check=True,
                              capture_output=True, text=True).stdout

    def enter(self, line):
        self.tmux("send-keys", "-l", line + "\r")

    def wait_for(self, text):
        wait_until(lambda: text in self.tmux("capture-pane", "-p", "-J"))

    def settings(self):
        return subprocess.check_output(["stty", "-g", "-F", self.terminal])

    def run(self, script):
        words = ["sh", "-c", 'echo $$ >pid; exec "$@"', "-", BIN / "mayfly", "run", "-it",
                 *SMALL, "--", "sh", "-c", script]
        self.enter(shlex.join(map(str, words)) + '; echo "status $?"')


@pytest.fixture
def window(mayfly, tmp_path):
    window = Window(mayfly, tmp_path)
    yield window
    window.tmux("kill-server")


@pytest.mark.differs_at("gvisor", reason="a terminal may send no signals")
def test_size_resizing_keys_and_ctrl_c_reach_the_job(window):
    before = window.settings()
    window.run('trap "stty size" WINCH; trap "exit 9" INT; stty size; read word; '
               'echo "got $word on $TERM"; while :; do sleep 0.2; done')
    window.wait_for("30 100")
    assert window.settings() != before
    window.enter("hello")
    window.wait_for("got hello on xterm")
    window.tmux("resize-window", "-x", "120", "-y", "40")
    window.wait_for("40 120")
    window.tmux("send-keys", "C-c")
    window.wait_for("status 9")
    assert window.settings() == before


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_terminal_is_restored_however_the_run_ends(window, tmp_path, ending):
    before = window.settings()
    window.run("echo $((6 * 7))x; sleep 100")
    window.wait_for("42x")
    assert window.settings() != before
    os.kill(int((tmp_path / "pid").read_text()), ending)
    window.wait_for(f"status {128 + ending}")
    wait_until(lambda: window.settings() == before)


def test_a_job_gets_a_terminal_even_if_the_caller_has_none(mayfly):
    done = mayfly.run("-t", SMALL, "--", "sh", "-c", "test -t 0 && stty size >&2")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"24 80\r\n", b"")
