"""E2B's own clients, at the container level. tests/vm/test_e2b.py runs the core on microVMs."""
import pytest

from support.e2b import perform
from support.service_sandboxes import tidy  # noqa: F401


@pytest.mark.parametrize("script, scenarios", [
    ("sdk", "commands limits terminal"), ("sdk", "files signedUrls ports"),
    ("sdk", "lifecycle refusals"), ("interpreter", "cells richResults contexts"),
    ("tools", "cli"), ("tools", "agents")])
def test_an_unchanged_client(serve, script, scenarios):
    perform(serve(), script, *scenarios.split())
