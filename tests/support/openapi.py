"""The service's OpenAPI description. A test file that imports the fixture `described` has each
reply that its clients get checked against it."""
import json
import re

import jsonschema
import pytest

from support.paths import ROOT
from support.service import Client

DESCRIPTION = json.loads((ROOT / "tools/mayfly/fronts/service/openapi.json").read_text())
OPERATIONS = {(method.upper(), pattern): operation
              for pattern, methods in DESCRIPTION["paths"].items()
              for method, operation in methods.items()}


def resolve(node):
    if "$ref" not in node:
        return node
    target = DESCRIPTION
    for name in node["$ref"].split("/")[1:]:
        target = target[name]
    return target


def find_operation(method, path):
    for (its_method, pattern), operation in OPERATIONS.items():
        expression = re.sub(r"{\w+}", "[^/]+", pattern.replace("{path}", ".+"))
        if its_method == method and re.fullmatch(expression, path.partition("?")[0]):
            return operation
    raise AssertionError(f"{method} {path} is not described")


def check_value(value, schema):
    jsonschema.Draft202012Validator({**schema, "components": DESCRIPTION["components"]}) \
        .validate(value)


def check_reply(operation, reply):
    responses = operation["responses"]
    named = reply.status < 400 or reply.status == 429 or str(reply.status) in responses
    response = resolve(responses[str(reply.status) if named else "default"])
    assert all(name in reply.headers for name in response.get("headers", {}))
    if "content" not in response:
        assert reply.body == b""
        return
    kind = reply.headers.get_content_type()
    described = response["content"][kind]
    if kind == "application/json":
        check_value(json.loads(reply.body), described["schema"])


@pytest.fixture(autouse=True)
def described(monkeypatch):
    unchecked = Client.request

    def request(self, method, path, *rest, **options):
        reply = unchecked(self, method, path, *rest, **options)
        check_reply(find_operation(method, path), reply)
        return reply

    monkeypatch.setattr(Client, "request", request)
