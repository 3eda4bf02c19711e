# Follows harness.py for a job whose test is pytest's.
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def run(settings: object, load: object) -> bool:
    """pytest also exits with 0 if the code has had its tests skipped."""
    import pytest
    outcomes = set()

    class Plugin:
        def pytest_runtest_logreport(self, report: "Any") -> None:
            if report.when == "call":
                outcomes.add(report.outcome)

    if status := pytest.main(sys.argv, [Plugin()]):
        sys.exit(int(status))
    return outcomes == {"passed"}
