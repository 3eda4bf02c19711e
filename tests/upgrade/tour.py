"""Uses each front as a program would, and records the answers, so that builds can be compared."""
import json
import re

from support import images
from support.batches import jsonl, parse, sh
from support.mcp import Mcp, words
from support.policies import await_held, rule
from support.sandbox import succeed
from support.service import shell_job
from upgrade.builds import service_of, write_config

# What differs from run to run, and words for people. Of these only the type is promised.
VARYING = """id job_id wall_ms cpu_ms peak_memory_bytes message msg detail reason text instructions
    created expires started finished time held_at expires_at next_cursor pid keeper_pid seq prev
    hash token actor by submitter content_hash image_hash digest folder size_bytes path
    sandbox_seconds cpu_seconds execution_time serverInfo""".split()

POLICY = {"rules": [rule("approve", match="risky"), rule("deny", match="banned"),
                    rule("flag", match="odd")],
          "tenants": {"full": {"max_sandboxes": 0}}}
# It has a compiler, and needs no image of its own.
CHECKED = {"name": "checked", "extensions": ["checked"], "image": "python",
           "compile": ["sh", "-c", 'sh -n "$0" && cp "$0" "$1"', "{source}", "{program}"],
           "run": ["sh", "{program}"]}
KNOCK = """import os, socket
host, port = os.environ["http_proxy"].strip("/").rpartition("/")[2].split(":")
proxy = socket.create_connection((host.encode(), port))
proxy.sendall(b"CONNECT refused.test:443 HTTP/1.1\\r\\n\\r\\n")
print(proxy.makefile().readline().split()[1])"""
CASES = [{"stdin": "1", "expected_stdout": "1"}, {"stdin": "2", "expected_stdout": "3"}]
JOBS = {
    "ok": sh("cat - note; echo $0 $1 $WHO; pwd; id -u", stdin="in ", args=["-x"], meta={"a": [1]},
             env={"WHO": "me"}, files={"note": "text "}, workdir="/job", user="12"),
    "failed": {"command": "echo words >&2; exit 3"},
    "signaled": sh("kill -SEGV $$"),
    "timeout": {"command": ["sleep", "1000"], "timeout": 0.1},
    "output_limit": {"command": "echo 0123456789; sleep 1000", "max_output": 4},
    "invalid": {"cmomand": "true"},
    "denied": sh("banned"),
    "flagged": sh("echo odd"),
    "bytes": sh(r"printf '\377'; printf '\376' >&2; cp in out; ln -s in out/link",
                files_base64={"in": "AP8="}),
    "fetch": sh("echo x >/tmp/x", fetch=["/tmp/x", "/tmp/missing"]),
    "test": sh("x=1", test="test $x = 1"),
    "cases": sh("cat", cases=CASES, compare="tokens"),
    "compiled": {"lang": "checked", "code": "echo built"},
    "compile_error": {"lang": "checked", "code": "if"},
}


class Tour:
    """`answers` has, by the name of each step, its exit code or status and its JSON."""

    def __init__(self, mayfly):
        self.mayfly = mayfly
        self.answers = {}

    def note(self, name, **answer):
        self.answers.setdefault(name, []).append(answer)

    def command(self, name, *arguments):
        done = self.mayfly(name.split(), "--json", arguments)
        reply = json.loads(done.stdout) if done.stdout else None
        self.note(name, exit=done.returncode, json=reply)
        return reply

    def request(self, client, route, body=None, query="", **parameters):
        method, pattern = route.split()
        reply = client.request(method, pattern.format(**parameters) + query, body)
        kind = reply.headers.get_content_type()
        content = json.loads(reply.body) if kind == "application/json" else reply.body.decode()
        headers = {name: True for name in ("Location", "Retry-After") if name in reply.headers}
        self.note(route, status=reply.status, type=kind, headers=headers, body=content)
        return content


def tour_jobs(tour):
    mayfly = tour.mayfly
    done = mayfly("batch", "-", "-j", 1, input=jsonl(JOBS.values()))
    results = sorted(parse(done.stdout), key=lambda result: result["line"])
    tour.note("batch", exit=done.returncode, json=dict(zip(JOBS, results)))
    for code in ("echo 1", "exit 3", "kill -TERM $$", "banned"):
        tour.command("run", "--lang", "sh", "-c", code)
    tour.command("run", "--timeout", "100ms", "--", "sleep", "1000")
    tour.command("run", "--allow", "allowed.test:443", "--lang", "python", "-c", KNOCK)
    tour.command("run", "--image", "missing")
    for code in ("1", "odd", "risky", "banned"):
        tour.command("policy check", "config/mayfly/policy.json", "--lang", "python", "-c", code)

    held = mayfly.popen("run", "--json", "-e", "A=b", "--in", "config/mayfly/languages.json",
                        "--lang", "sh", "-c", "risky")
    (request,) = await_held(mayfly, held)
    tour.command("approvals")
    succeed(mayfly("deny", "--reason", "no", request["id"]))
    tour.note("deny", json=json.loads(held.communicate()[0]), exit=held.returncode)


def tour_sandboxes(tour):
    box = tour.command("create")["id"]
    tour.command("exec", box, "--keep", "-c", "6 * 7")
    tour.command("ps")
    tour.command("fork", box)
    tour.command("snapshots")
    succeed(tour.mayfly("rm", box))


def tour_listings(tour):
    """Later releases may add rows to these, so each row goes by its name."""
    mayfly = tour.mayfly
    images.imported(mayfly, images.layout(mayfly.folder / "layout", images.tar(images.file("a")),
                                          User="7:8", Env=["A=b"], Entrypoint=["a"], Cmd=["b"]))
    tour.note("image ls", json=images.listed(mayfly)["app"])
    findings = json.loads(mayfly("doctor", "--json").stdout)
    tour.note("doctor", json={finding["name"]: finding for finding in findings})
    records = json.loads(succeed(mayfly("audit", "show", "--json")))
    kinds = {}
    for record in records:
        name = [record.get(key) for key in ("event", "decision", "action", "verdict", "limit")]
        kinds.setdefault(" ".join(filter(None, name)), record)
    tour.note("audit show", json=kinds)


def tour_service(tour, service):
    user = service.tcp.using(token=tour.command("token add", "default")["token"])
    tour.command("token ls")
    ask = tour.request
    ask(service.tcp, "GET /healthz")
    ask(service.tcp, "GET /v1/jobs")
    ask(user, "POST /v1/jobs", b"{")
    job = ask(user, "POST /v1/jobs", JOBS["ok"], "?wait=true")["job_id"]
    ask(user, "GET /v1/jobs/{id}", id=job)
    ask(user, "GET /v1/jobs", query="?state=done&limit=1")
    tour.note("GET /v1/jobs/{id}/events", json=dict(user.events(job)))
    ask(user, "DELETE /v1/jobs/{id}", id=job)
    ask(user, "GET /v1/jobs/{id}", id=job)
    for verb in ("approve", "deny"):
        job = ask(user, "POST /v1/jobs", shell_job("echo risky"))["job_id"]
        user.await_state(job, "pending_approval")
        ask(service, "GET /v1/approvals")
        for client in (user, service):
            ask(client, "POST /v1/approvals/{id}/" + verb, {"reason": "so"}, id=job)
        ask(user, "GET /v1/jobs/{id}", query="?wait=true", id=job)

    ask(service.using(tenant="full"), "POST /v1/sandboxes", {})
    box = ask(user, "POST /v1/sandboxes", {"memory": "64M", "lifetime": "1h"})["id"]
    ask(user, "GET /v1/sandboxes")
    ask(user, "GET /v1/sandboxes/{id}", id=box)
    ask(user, "PUT /v1/sandboxes/{id}/files/{path}", b"text", id=box, path="note")
    ask(user, "GET /v1/sandboxes/{id}/files/{path}", id=box, path="note")
    ask(user, "POST /v1/sandboxes/{id}/exec", {"code": "6 * 7"}, "?keep=true", id=box)
    # A container has no snapshots, so these are refusals. See tour_microvm.
    tour_snapshot_routes(tour, user, box, "toured")
    ask(user, "DELETE /v1/snapshots/{name}", name="toured")
    ask(user, "DELETE /v1/sandboxes/{id}", id=box)
    ask(user, "GET /v1/usage")
    for body in ({"language": "bash", "code": "echo 1 | tee f", "fetch_files": ["f"]},
                 {"language": "checked", "code": "exit 3"}, {"language": "bash"}):
        ask(user, "POST /run_code", body)

    tour.description = service.get("/openapi.json").json()
    metrics = service.get("/metrics").body.decode()
    tour.metrics = {*re.findall(r"^# TYPE (.*)", metrics, re.M),
                    *re.findall(r"^(\w\S*) ", re.sub('version="[^"]*"', "version", metrics), re.M)}


def tour_snapshot_routes(tour, client, box, name):
    if fork := tour.request(client, "POST /v1/sandboxes/{id}/fork", {}, id=box).get("id"):
        tour.request(client, "DELETE /v1/sandboxes/{id}", id=fork)
    tour.request(client, "POST /v1/sandboxes/{id}/snapshot", {"name": name}, id=box)
    tour.request(client, "GET /v1/snapshots/{name}", name=name)


def tour_mcp(tour, revisions):
    client = Mcp(tour.mayfly)
    for revision in revisions:
        reply = client.ask("initialize", protocolVersion=revision, capabilities={})
        tour.note("mcp initialize", json=reply["result"])
    tour.tools = {tool["name"]: tool for tool in client.ask("tools/list")["result"]["tools"]}

    def call(tool, **arguments):
        result = client.call(tool, **arguments)
        tour.note(f"mcp {tool}", json=result)
        return words(result)

    for code in ("echo 1", "exit 1"):
        text = call("run_code", code=code, lang="sh")
        tour.note("mcp run_code", verdict=re.match(r"\w+", text)[0])
    call("create_sandbox")
    (box,) = (row["id"] for row in json.loads(succeed(tour.mayfly("ps", "--json"))))
    call("write_file", sandbox=box, path="note", content="text")
    tour.note("mcp read_file", content=call("read_file", sandbox=box, path="note"))
    call("list_sandboxes")
    call("remove_sandbox", sandbox=box)


def take_tour(mayfly, revisions):
    write_config(mayfly, "policy.json", POLICY)
    write_config(mayfly, "languages.json", {"version": 1, "languages": [CHECKED]})
    tour = Tour(mayfly)
    tour_jobs(tour)
    tour_sandboxes(tour)
    tour_listings(tour)
    with service_of(mayfly) as service:
        tour.request(service, "GET /v1/snapshots")
        tour_service(tour, service)
    tour_mcp(tour, revisions)
    return tour


def tour_microvm(mayfly, service, box, snapshot):
    """The answers that only a microVM gives. It saves the sandbox `box` as `snapshot`."""
    tour = Tour(mayfly)
    succeed(mayfly("rm", tour.command("fork", box)["id"]))
    tour_snapshot_routes(tour, service, box, snapshot)
    return tour.answers
