"""Real programs get the verdict that Python gives them with no sandbox."""
import json

import pytest

from support.command import python
from support.marks import slow
from support.paths import SHARED

pytestmark = pytest.mark.every_level

JOBS = SHARED / "data/humaneval.jsonl"
# Solved and empty bodies alternate, so an odd step samples both.
STEP = 27


@pytest.mark.skipif(not JOBS.exists(), reason="../shared/data/humaneval.jsonl is absent")
@pytest.mark.parametrize("in_sample", [
    pytest.param(True, id="sample", marks=pytest.mark.hang_guard(250)),
    pytest.param(False, id="rest", marks=[slow, pytest.mark.hang_guard(2000)])])
def test_each_job_gets_its_expected_verdict(mayfly, in_sample):
    jobs = [json.loads(line) for number, line in enumerate(JOBS.read_text().splitlines())
            if (number % STEP == 0) == in_sample]
    assert {job["meta"]["expect"] for job in jobs} == {"ok", "failed"}
    assert {job["id"]: mayfly.result(python(job["code"]))["verdict"] for job in jobs} \
        == {job["id"]: job["meta"]["expect"] for job in jobs}
