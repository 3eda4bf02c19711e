"""Marks that keep a test out of some runs."""
import os

import pytest

from support.host import IN_RIG, MACHINE

# Only `make test-slow` runs these, so a test of a security promise is never one of them.
slow = pytest.mark.slow
slow_in_rig = slow if IN_RIG else lambda test: test

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="this needs root")


def only_on(machine):
    return pytest.mark.skipif(MACHINE != machine, reason=f"this is about {machine}")
