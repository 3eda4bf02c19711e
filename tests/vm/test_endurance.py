"""Many jobs in a row."""
import subprocess

import pytest

from support.marks import slow
from support.paths import BIN


@pytest.mark.hang_guard(900)
@pytest.mark.parametrize("count", [40, pytest.param(300, marks=slow)])
def test_jobs_in_a_row_leak_nothing(mayfly, assert_nothing_left, count):
    loop = f'for i in $(seq {count}); do "$0" run -- echo $i || exit; done'
    done = subprocess.run(["sh", "-c", loop, BIN / "mayfly"], env=mayfly.environment,
                          stdin=subprocess.DEVNULL, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert list(map(int, done.stdout.split())) == list(range(1, count + 1))
    assert_nothing_left()
