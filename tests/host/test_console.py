"""The console, in Debian's Chromium. tests/console/scenarios.cjs has what the user does."""
import json
import os
import shutil
import subprocess
import time

import pytest

from support.paths import ROOT

TOOLS = ROOT / "tests/console"
POLICY = {"rules": [{"name": "deletes-files", "match": r"shutil\.rmtree", "action": "approve",
                     "message": "This deletes files. Check that nobody needs them."}]}
PEOPLE = {"agent": ("Build agent", "user"), "reviewer": ("Reviewer", "reviewer"),
          "admin": ("Operator", "admin")}
OLD_JOBS = """
    WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 100000)
    INSERT INTO jobs (id, tenant, actor, label, state, verdict, flags, memory_bytes, stored_bytes,
                      created_ns, finished_ns)
    SELECT printf('%016x', n), 'acme', 'socket', 'old-' || n, 'done',
           iif(n % 97 = 0, 'error', iif(n % 5, 'ok', 'failed')), 0, 0, 0, ?1, ?1 - 8 * n * n * 1000
    FROM counted"""


@pytest.fixture
def service(serve, mayfly):
    """It lets anyone in, which must not let a web page in."""
    service = serve("--anonymous", "acme", policy=POLICY)
    yield service
    mayfly("tenant", "lift", "acme")


def play(service, scenario):
    if not shutil.which("chromium"):
        pytest.skip("it needs chromium")
    tokens = {who: service.token("acme", role, "--name", name)
              for who, (name, role) in PEOPLE.items()}
    done = subprocess.run(
        [TOOLS / "with-tools", "node", TOOLS / "scenarios.cjs", scenario], capture_output=True,
        env={**os.environ, "SERVICE": json.dumps({"url": service.url, "tokens": tokens})},
        text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("scenario", [
    "signing in", "approving by keyboard", "denying, and being too late",
    "a sender who hides code", "running, following and cancelling", "sandboxes",
    "stopping a tenant, and finding that in the audit log"])
def test_a_person_uses_the_console(service, scenario):
    play(service, scenario)


def test_the_page_stays_small_however_much_there_is(service):
    service.sql(OLD_JOBS, time.time_ns())
    play(service, "many jobs and much output")


def test_another_site_can_neither_frame_the_page_nor_act_through_it(service):
    page = service.tcp.get("/console/", {"Sec-Fetch-Site": "cross-site"})
    policy = page.headers["Content-Security-Policy"]
    assert page.status == 200 and "Set-Cookie" not in page.headers
    assert "frame-ancestors 'none'" in policy and "default-src 'none'" in policy
    assert "unsafe" not in policy
    service.tcp.get("/console/missing.js").refused(404, "not_found")
    service.tcp.get("/v1/me", {"Origin": "http://other.test"}).refused(403, "forbidden")
