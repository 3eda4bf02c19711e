"""tools/check-layers, on small trees with one mistake each."""
import subprocess

import pytest

from support.paths import ROOT


def complaints(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    done = subprocess.run([ROOT / "tools/check-layers", folder], capture_output=True, text=True)
    assert done.returncode == bool(done.stderr)
    return done.stderr


@pytest.mark.parametrize("file, included, is_allowed", [
    ("tools/mayfly/run/a.c", "mayfly/job/job.h", True),
    ("tools/mayfly/job/a.c", "mayfly/run/run.h", False),
    ("tools/mayfly/job/a.c", "mayfly/job/../run/run.h", False),
    ("tools/mayfly/run/a.c", "vmm/core/machine.h", False),
    ("tools/mayfly/fronts/cli/a.c", "mayfly/fronts/mcp/command.h", True),
    ("tools/mayfly/fronts/service/a.c", "mayfly/fronts/batch/batch.h", False),
    ("tools/mayfly/new/a.c", "vmm/base/io.h", False),
    ("vmm/main.c", "vmm/core/machine.h", True),
    ("vmm/devices/a.c", "vmm/arch/vm.h", False),
    ("vmm/core/a.c", "vmm/arch/other/cpu.h", False),
    ("vmm/arch/other/a.c", "vmm/arch/other/cpu.h", True),
    ("guest/init/a.c", "mayfly/common/text.h", False),
])
def test_an_include_must_point_down(tmp_path, file, included, is_allowed):
    words = complaints(tmp_path, {file: f'#include "{included}"\n'})
    assert words == "" if is_allowed else words.startswith(file)


def test_a_tag_has_one_meaning(tmp_path):
    files = dict.fromkeys(["vmm/base/a.h", "guest/init/b.c"], "struct twice {\n};\n")
    assert "the tag twice" in complaints(tmp_path, files)
