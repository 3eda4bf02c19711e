"""tests/hosts/intel. A boot takes most of a minute, so only a slow test has one."""
import os
import subprocess

import pytest

from support.marks import slow
from support.paths import ROOT


def intel(folder, *arguments, **settings):
    return subprocess.run([ROOT / "tests" / "hosts" / "intel", *arguments], capture_output=True,
                          text=True, env={**os.environ, "TMPDIR": str(folder), **settings})


@pytest.mark.parametrize("arguments, settings, cause", [
    ([], {}, "no command"),
    (["--wrong", "true"], {}, "unknown option '--wrong'"),
    (["--cpu"], {}, "--cpu needs a value"),
    (["--cpu", "pentium_99", "true"], {}, "'pentium_99' is no CPU model"),
    (["--file", "absent", "true"], {}, "'absent' is not a file"),
    (["true"], {"MAYFLY_RIG_LINUX": "6.10"}, "give '6.1' or '6.12'"),
    (["true"], {"MAYFLY_BUILD": "absent"}, "run make"),
])
def test_bad_input_gets_one_line(tmp_path, arguments, settings, cause):
    done = intel(tmp_path, *arguments, **settings)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (125, "", 1)
    assert cause in done.stderr


@slow
@pytest.mark.hang_guard(900)
def test_a_command_has_vmx_and_its_files_and_its_results_come_back(tmp_path):
    (tmp_path / "a note").write_text("from the host\n")
    script = "grep -m1 -ow vmx /proc/cpuinfo; uname -r | cut -d. -f1,2; cat 'a note' >&2; exit 3"
    done = intel(tmp_path, "--file", tmp_path / "a note", "sh", "-c", script,
                 MAYFLY_RIG_LINUX="6.1", MAYFLY_RIG_LOG="")
    assert (done.returncode, done.stdout, done.stderr) == (3, "vmx\n6.1\n", "from the host\n")
    assert os.listdir(tmp_path) == ["a note"]
