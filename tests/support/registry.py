"""Debian's docker-registry on loopback, with TLS and a password."""
import json
import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from support.host import wait_until
from support.paths import BUILD

USER, PASSWORD = "reader", "right password"
BCRYPT = "$2b$04$l7sIJMbC76Eb1dZ2vJV40ufGhBrn7xJfLQ5mCYM2OvVlO0wgxg/RG"


@contextmanager
def open_registry(folder):
    """`settings` are the variables that let a client in."""
    key, certificate, log = folder / "key.pem", folder / "cert.pem", folder / "log"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", key, "-out", certificate,
                    "-subj", "/CN=registry", "-addext", "subjectAltName=IP:127.0.0.1"],
                   check=True, capture_output=True)
    (folder / "users").write_text(f"{USER}:{BCRYPT}\n")
    (folder / "config.yml").write_text(json.dumps({
        "version": 0.1, "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": "127.0.0.1:0", "tls": {"certificate": str(certificate), "key": str(key)}},
        "auth": {"htpasswd": {"realm": "test", "path": str(folder / "users")}}}))
    with open(log, "w") as output, subprocess.Popen(
            [BUILD / "tests/docker-registry", "serve", folder / "config.yml"],
            stdout=output, stderr=output) as server:
        try:
            address = wait_until(lambda: re.search(r"listening on ([\d.:]+)", log.read_text()))[1]
            settings = {"SSL_CERT_FILE": str(certificate), "no_proxy": "127.0.0.1",
                        "REGISTRY_AUTH_FILE": str(folder / "auth.json")}

            def skopeo(*words):
                subprocess.run(["skopeo", *words], check=True, stdout=subprocess.DEVNULL,
                               env={"PATH": "/usr/bin", "HOME": str(folder), **settings})

            def push(layout, name, *options):
                """Returns the reference."""
                skopeo("copy", *options, f"oci:{layout}:latest", f"docker://{address}/{name}")
                return f"{address}/{name}"

            skopeo("login", "-u", USER, "-p", PASSWORD, address)
            yield SimpleNamespace(address=address, settings=settings, push=push, log=log,
                                  data=folder / "data")
        finally:
            server.kill()
