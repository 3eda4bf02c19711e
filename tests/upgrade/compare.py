"""What a program written against a release would miss in today's JSON."""


def kind(value):
    return "number" if type(value) in (int, float) else type(value).__name__


def losses(released, today, varying=(), path=""):
    """Yields each difference but a new key. Under a key in `varying` only the types count."""
    if kind(released) != kind(today):
        yield f"{path} was {released!r:.200}, and is {today!r:.200}"
    elif isinstance(released, dict):
        for key, value in released.items():
            if key not in today:
                yield f"{path}/{key} is gone"
            elif key not in varying or kind(value) != kind(today[key]):
                yield from losses(value, today[key], varying, f"{path}/{key}")
    elif isinstance(released, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today)):
            yield from losses(*pair, varying, f"{path}/{index}")
    elif released != today:
        yield f"{path} was {released!r:.200}, and is {today!r:.200}"


def assert_kept(released, today, varying=()):
    assert released, "the release gave nothing to compare with"
    found = list(losses(released, today, varying))
    assert not found, "\n".join(found)


def schema_losses(released, today, path=""):
    """Yields what a JSON Schema or an OpenAPI description no longer offers. It may offer more."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            is_prose = key in ("description", "summary", "title") and isinstance(value, str)
            if key == "required" and isinstance(value, list) and "/requestBody/" in path:
                # A request that needs less still takes all that clients send.
                yield from (f"{path} now needs {new}" for new in {*today.get(key, ())} - {*value})
            elif key in today and not is_prose:
                yield from schema_losses(value, today[key], f"{path}/{key}")
            elif not is_prose:
                yield f"{path}/{key} is gone"
    elif isinstance(released, list):
        choices = today if isinstance(today, list) else [today]
        for item in released:
            if all(any(schema_losses(item, choice, path)) for choice in choices):
                yield f"{path} has lost {item!r:.200}"
    elif released != today and not (isinstance(today, list) and released in today):
        yield f"{path} was {released!r}, and is {today!r:.200}"


def inlined(node, document, within=()):
    """The node with each $ref replaced by its target, so that components can be renamed."""
    if isinstance(node, list):
        return [inlined(item, document, within) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" not in node:
        return {key: inlined(value, document, within) for key, value in node.items()}
    if node["$ref"] in within:
        return {}
    target = document
    for name in node["$ref"].split("/")[1:]:
        target = target[name]
    return inlined(target, document, (*within, node["$ref"]))
