# Runs a job's Python source, whose path is the first argument. plan/harness.c appends a call of
# main(), with the settings that plan/harness.h describes. Every job compiles this, so what only
# some need is in the files beside it. Their `run` says whether the job has earned its mark.
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(settings: "Any", run: "Any" = None) -> None:
    os.unlink(sys.argv.pop(0))
    mark, path = settings["mark"], os.path.abspath(sys.argv[0])
    create, close = os.open, os.close

    def load() -> "Any":
        name = os.path.basename(path)[:-3] if settings["as_module"] else "__main__"
        module = sys.modules["__main__"] = sys.modules[name] = type(sys)(name)
        vars(module).update(__file__=path, __cached__=None, __builtins__=__builtins__)
        with open(path, "rb") as source:
            code = compile(source.read(), path, "exec", dont_inherit=True, optimize=0)
        exec(code, vars(module))
        return vars(module)

    try:
        if (run(settings, load) if run else load() is not None) and mark:
            close(create(mark, os.O_CREAT))
    except Exception as failure:
        trace = failure.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        sys.excepthook(type(failure), failure.with_traceback(trace), trace)
        sys.exit(settings["crash_code"])
