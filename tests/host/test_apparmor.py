"""The AppArmor profile for Ubuntu. No test loads it."""
import shutil
import subprocess

import pytest

from support.paths import ROOT


def profile(folder):
    folder.mkdir(parents=True)
    script = shutil.copy(ROOT / "tools/apparmor", folder)
    return subprocess.run([script, "print"], capture_output=True, text=True)


@pytest.mark.parametrize("folder, program", [("tools", "build/bin/mayfly"),
                                             ("lib/mayfly", "bin/mayfly")])
def test_it_covers_only_the_copy_that_it_is_part_of(tmp_path, folder, program):
    text = profile(tmp_path / "may fly" / folder).stdout
    assert f'"{tmp_path}/may fly/{{{program},' in text and "userns," in text and "*" not in text


@pytest.mark.parametrize("name", ["a*", 'a" b', "{a,b}", "a\nb"])
def test_a_path_never_becomes_a_pattern(tmp_path, name):
    done = profile(tmp_path / name / "tools")
    assert (done.returncode, done.stdout) == (1, "") and "plainer path" in done.stderr
