"""The core of E2B's API, through its own SDKs."""
import pytest

from support.e2b import perform
from support.marks import slow
from support.service_sandboxes import tidy  # noqa: F401
from support.shapes import SMALL

pytestmark = pytest.mark.hang_guard(400)


def test_the_sdk(serve):
    perform(serve(SMALL, "--ready", 0, isolation="microvm"), "sdk", "commands", "terminal", "files",
            "sudo")


@slow
def test_the_code_interpreter(serve):
    perform(serve(SMALL, "--ready", 0, isolation="microvm"), "interpreter", "cells")


@slow
def test_the_rest(serve):
    service = serve(SMALL, "--ready", 0, isolation="microvm")
    perform(service, "sdk", "signedUrls", "ports", "lifecycle", "pauseForkSnapshot")
