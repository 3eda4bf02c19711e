# Follows harness.py for a job with a `function`.
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def run(settings: "Any", load: "Callable[[], Any]") -> None:
    name, mark, namespace = settings["function"], settings["mark"], load()
    import _json

    class Context:
        strict, object_hook, object_pairs_hook = False, None, None
        parse_float = parse_constant = float
        parse_int = int

    def plain(value: object) -> object:
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, (set, frozenset)):
            return sorted(value)
        raise TypeError(f"{name} returned a {type(value).__name__}, which JSON cannot hold")

    getattr(sys, "set_int_max_str_digits", int)(0)
    with open(mark + ".args", "rb") as given:
        arguments, _ = _json.make_scanner(Context)(given.read().decode(), 0)  # type: ignore
    owner, _, method = name.partition(".")
    if owner not in namespace:
        raise NameError(f"name '{owner}' is not defined")
    function = namespace[owner]
    if method:
        function = getattr(function() if isinstance(function, type) else function, method)
    value = function(*arguments)
    encode = _json.make_encoder({}, plain, _json.encode_basestring_ascii, None, ": ", ", ",
                                False, False, True)
    text = "".join(encode(value, 0))
    with open(mark, "wb") as returned:
        returned.write(text.encode())
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(0)  # a thread that the code left running has no say
