# Runs a job's Python source, whose path is the first argument. plan/harness.c appends a call of
# main(), with the settings that plan/harness.h describes. Imports are dear in a warm clone.
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def call(namespace: "dict[str, Any]", name: str, mark: str) -> None:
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


def passes_pytest() -> bool:
    """pytest also exits with 0 if the code has had its tests skipped."""
    import pytest
    outcomes = set()

    class Plugin:
        def pytest_runtest_logreport(self, report: "Any") -> None:
            if report.when == "call":
                outcomes.add(report.outcome)

    if status := pytest.main(sys.argv, [Plugin()]):
        sys.exit(int(status))
    return outcomes == {"passed"}


def run(settings: "dict[str, Any]") -> None:
    role, mark, path = settings["role"], settings["mark"], os.path.abspath(sys.argv[0])
    create, close = os.open, os.close
    if role == "pytest":
        if not passes_pytest():
            return
    else:
        name = os.path.basename(path)[:-3] if settings["as_module"] else "__main__"
        module = sys.modules["__main__"] = sys.modules[name] = type(sys)(name)
        vars(module).update(__file__=path, __cached__=None, __builtins__=__builtins__)
        with open(path, "rb") as source:
            code = compile(source.read(), path, "exec", dont_inherit=True, optimize=0)
        exec(code, vars(module))
    if role == "function":
        call(vars(module), settings["function"], mark)
    elif mark:
        close(create(mark, os.O_CREAT))


def main(settings: "dict[str, Any]") -> None:
    os.unlink(sys.argv.pop(0))
    try:
        run(settings)
    except Exception as failure:
        trace = failure.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(failure), failure.with_traceback(trace), trace)
        sys.exit(settings["crash_code"])
