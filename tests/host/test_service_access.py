"""Who gets into the service: tokens, callers with none, and TLS."""
import hashlib
import http.client
import json
import ssl
import subprocess

import pytest

from support.command import complaint
from support.service import Reply, shell_job


def test_tcp_needs_a_token_for_all_but_health_and_the_description(serve):
    service = serve()
    paths = service.get("/openapi.json").json()["paths"]
    guarded = [(method.upper(), path.replace("{", "").replace("}", ""))
               for path, methods in paths.items()
               if path not in ("/healthz", "/openapi.json", "/v1/ping")
               for method in methods if method != "parameters"]
    assert len(guarded) > 20
    for method, path in guarded:
        reply = service.tcp.request(method, path)
        reply.refused(401, "unauthorized")
        assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert service.tcp.get("/healthz").status == 200


def test_a_token_is_stored_hashed_and_refused_once_revoked(serve, mayfly):
    service = serve()
    token, spare = service.token("acme"), service.token("acme", "approver")
    _, token_id, secret = token.split("_")
    client = service.tcp.using(token=token)
    job = client.occupy()
    assert service.traces(secret) == []
    ((digest,),) = service.sql("SELECT digest FROM tokens WHERE id = ?", token_id)
    assert digest.endswith(hashlib.sha256(token.encode()).hexdigest())
    listing = mayfly("token", "ls", "--json").stdout.decode()
    assert [(row["tenant"], row["role"]) for row in json.loads(listing)] == [
        ("acme", "user"), ("acme", "approver")]
    assert secret not in listing

    kept_open = client.send("GET", "/v1/jobs")
    Reply(kept_open.getresponse()).json()
    assert mayfly("token", "revoke", token_id).returncode == 0
    kept_open.request("GET", "/v1/jobs", headers=client.headers)
    Reply(kept_open.getresponse()).refused(401, "unauthorized")
    assert service.tcp.using(token=spare).state(job) == "running"
    assert token_id not in mayfly("token", "ls").stdout.decode()
    service.kill()
    service.start()
    service.tcp.using(token=token).get("/v1/jobs").refused(401, "unauthorized")
    service.tcp.using(token=spare).get("/v1/jobs").json()


def test_a_bad_token_is_refused_even_where_none_is_needed(serve):
    service = serve("--anonymous", "guests")
    token = service.token("acme")
    ((digest,),) = service.sql("SELECT digest FROM tokens")
    for header in ("", "Bearer", "Bearer ", token, f"Basic {token}", f"Bearer {token[:-1]}",
                   f"Bearer {token}0", f"Bearer {digest}", "Bearer " + token.split("_")[1]):
        for client in (service, service.tcp):
            client.get("/v1/jobs", {"Authorization": header}).refused(401, "unauthorized")
    service.tcp.get("/v1/jobs", {"Authorization": f"bearer  {token}"}).json()
    # On the socket too, a token gives its own rights and not the owner's.
    service.using(token=token).get("/v1/approvals").refused(403, "forbidden")


@pytest.mark.parametrize("arguments, words", [
    (["add", "../acme"], "cannot name a tenant"),
    (["add", "acme", "--role", "king"], "no role"),
    (["revoke", "0123456789ab"], "no such token"),
])
def test_a_mistake_with_tokens_gets_one_line(fresh_mayfly, arguments, words):
    assert words in complaint(fresh_mayfly("token", arguments))


def test_an_anonymous_caller_is_a_user_of_one_tenant_and_no_web_page(serve):
    service = serve("--anonymous", "guests", "--host-name", "jobs.test")
    assert service.tcp.post("/v1/jobs", shell_job("")).json(202)["tenant"] == "guests"
    service.tcp.get("/v1/approvals").refused(403, "forbidden")
    service.tcp.using(tenant="acme").get("/v1/jobs").refused(403, "forbidden")
    acme = service.tenant("acme")
    for header in ({"Origin": "https://site.test"}, {"Sec-Fetch-Site": "cross-site"},
                   {"Host": "site.test:80"}, {"Host": "127.0.0.1.site.test"}):
        service.tcp.get("/v1/jobs", header).refused(403, "forbidden")
        acme.get("/v1/jobs", header).json()
    for host in ("JOBS.test:80", "127.0.0.1:80", "[::1]:80"):
        service.tcp.get("/v1/jobs", {"Host": host}).json()


def test_a_proxy_does_not_lend_its_rights(serve):
    marks = [{name: "x"} for name in ("Forwarded", "x-forwarded-for", "X-Real-IP", "Via")]
    service = serve("--anonymous", "guests")
    for mark in marks:
        for client in (service, service.tcp):
            client.get("/v1/jobs", mark).refused(401, "unauthorized")
    service.stop()
    service.options.append("--anonymous-remote")
    service.start()
    for mark in marks:
        service.get("/v1/jobs", mark).json()
        service.get("/v1/approvals", mark).refused(403, "forbidden")


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_a_port_with_a_certificate_takes_only_current_tls(serve, tmp_path):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key", "-out", "cert",
                    "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"],
                   cwd=tmp_path, check=True, capture_output=True)
    service = serve("--tls-cert", "cert", "--tls-key", "key")
    assert service.url.startswith("https://")
    headers = service.tenant("acme").headers

    def post(version, headers):
        context = ssl.create_default_context(cafile=tmp_path / "cert")
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        connection = http.client.HTTPSConnection(*service.tcp.address, context=context)
        connection.request("POST", "/v1/jobs?wait=true", '{"command": "echo hi"}', headers)
        return Reply(connection.getresponse())

    with pytest.raises(OSError):
        post(ssl.TLSVersion.TLSv1_1, headers)
    with pytest.raises((OSError, http.client.HTTPException)):
        service.tcp.get("/v1/jobs", headers)
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        assert post(version, headers).json()["stdout"] == "hi\n"
        post(version, {}).refused(401, "unauthorized")
