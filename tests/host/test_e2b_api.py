"""That tenants, policy and audit hold on E2B's routes, and the routes that no SDK here calls."""
import base64
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from support.e2b import E2bBox, new_key
from support.policies import rule
from support.sandbox import succeed
from support.service import eventually
from support.service_sandboxes import tidy  # noqa: F401

FILES = "/filesystem.Filesystem"


def signed(box, path):
    digest = hashlib.sha256(f"{path}:read::{box.description['envdAccessToken']}".encode()).digest()
    signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
    return "/files?" + urlencode({"path": path, "signature": signature})


def test_a_token_opens_only_its_sandbox_and_dies_with_its_key(serve):
    service = serve()
    key = new_key(service)
    box, sibling = E2bBox(service, key), E2bBox(service, key)
    stranger = E2bBox(service, new_key(service, "other"))
    token = box.description["envdAccessToken"]
    assert box.envd.get("/health").status == 204
    assert sibling.envd.get("/health", {"X-Access-Token": token}).status == 401
    assert stranger.envd.get("/health", {"E2b-Sandbox-Id": box.id}).status == 502
    traffic = {"X-Access-Token": box.description["trafficAccessToken"]}
    assert box.envd.get("/health", traffic).status == 401
    assert service.tcp.using(token=token).get("/v1/sandboxes").status == 401
    assert stranger.api.get(f"/sandboxes/{box.id}").json(404)["code"] == 404
    assert [each["sandboxID"] for each in stranger.api.get("/v2/sandboxes").json()] == [stranger.id]
    assert service.tcp.get(signed(box, "/etc/passwd")).status == 200

    stream = box.start("while sleep .1; do echo; done")
    assert "start" in next(stream)["event"]
    succeed(service.mayfly("token", "revoke", key.removeprefix("e2b_")[:len(token) - 64]))
    assert list(stream)[-1]["error"]["code"] == "unauthenticated"
    assert box.envd.get("/health").status == 401
    assert service.tcp.get(signed(box, "/etc/passwd")).status == 401


def test_rules_quotas_approval_and_audit_hold(serve):
    service = serve(policy={"tenants": {"*": {"max_sandboxes": 1, "max_lifetime": "1h"}}, "rules": [
        rule("deny", "no-miners", match="xmrig", **{"in": ["code", "command", "files"]}),
        rule("deny", "no-typing", when={"streamed_stdin": True}),
        rule("approve", match="risky")]})
    box = E2bBox(service, new_key(service))
    full = box.api.post("/sandboxes", {"templateID": "python"})
    assert "max_sandboxes" in full.json(429)["message"] and full.headers["Retry-After"]
    assert box.api.post(f"/sandboxes/{box.id}/timeout", {"timeout": 7200}).status == 403
    assert "no-miners" in box.sh("xmrig", stdin=False)["message"]
    assert box.envd.post("/files?path=a", b"xmrig").status == 403
    assert b"no-miners" in box.envd.post("/execute", {"code": "xmrig"}).body
    for more in ({"stdin": True}, {"stdin": False, "pty": {"size": {"rows": 1, "cols": 1}}}):
        assert "no-typing" in box.sh("true", **more)["message"]

    with ThreadPoolExecutor() as pool:
        output = pool.submit(box.sh, "echo risky", stdin=False)
        [held] = eventually(lambda: service.get("/v1/approvals").json()["approvals"])
        service.post(f"/v1/approvals/{held['id']}/approve").json()
        assert output.result() == "risky\n"
    records = succeed(service.mayfly("audit", "show", "--job", held["id"], "--json"))
    assert json.loads(records)[0]["actor"].startswith("token:")


def test_no_restriction_is_ignored(serve):
    service = serve("--allow", "a.test:443", "--allow", "b.test:443")
    key = new_key(service)

    def hosts(**body):
        return [name for name in ("a.test", "b.test")
                if E2bBox(service, key, **body).sh(f"getent hosts {name}")]

    assert hosts() == ["a.test", "b.test"]
    assert hosts(allow_internet_access=False) == hosts(network={"denyOut": ["0.0.0.0/0"]}) == []
    assert hosts(network={"allowOut": ["b.test"], "denyOut": ["0.0.0.0/0"]}) == ["b.test"]
    assert hosts(network={"allowOut": ["::/0"], "denyOut": ["0.0.0.0/0"]}) == []
    api = service.tcp.with_headers({"X-API-Key": key})
    for body, name in [({"network": {"rules": {"a.test": [1]}}}, "network.rules"),
                       ({"network": {"allowOut": ["10.0.0.0/8"]}}, "range"), ({"iam": 1}, "iam")]:
        assert name in api.post("/sandboxes", {"templateID": "python", **body}).json(400)["message"]


def test_a_port_is_public_only_if_the_operator_and_the_creator_agree(serve):
    service = serve("--e2b-domain", "boxes.test", "--e2b-public-ports")
    key = new_key(service)
    public, private = (E2bBox(service, key, network={"allowPublicTraffic": flag})
                       for flag in (True, False))
    next(public.start("python3 -m http.server 8000"))

    def status(box):
        return service.tcp.get("/", {"Host": f"8000-{box.id}.{box.description['domain']}"}).status

    eventually(lambda: status(public) == 200)
    assert (status(private), public.description["domain"]) == (401, "boxes.test")


def test_a_watch_can_be_polled(serve):
    service = serve()
    box = E2bBox(service, new_key(service))
    watcher = box.envd.post(f"{FILES}/CreateWatcher", {"path": "/tmp"}).json()
    box.sh("mkdir /tmp/new")
    events = eventually(
        lambda: box.envd.post(f"{FILES}/GetWatcherEvents", watcher).json().get("events"))
    assert (events[0]["name"], events[0]["type"]) == ("new", "EVENT_TYPE_CREATE")
    box.envd.post(f"{FILES}/RemoveWatcher", watcher).json()
    assert box.envd.post(f"{FILES}/GetWatcherEvents", watcher).json(404)["code"] == "not_found"
