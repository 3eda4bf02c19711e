"""The parts of the warm runner that are easier said in Python.

interpreter.c runs this in a namespace of its own, which is in no module. It may use only modules
that every interpreter has loaded or built in, and leaves sys.modules as it found it.
"""

import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

if sys.version_info < (3, 10):
    raise RuntimeError("the warm runner needs Python 3.10 or later")

START_UP_MODULES = frozenset(sys.modules)

import _warnings  # noqa: E402
import _weakref  # noqa: E402
import atexit  # noqa: E402
import gc  # noqa: E402

for added in set(sys.modules) - START_UP_MODULES:
    del sys.modules[added]

# interpreter.c calls these directly.
thaw = gc.unfreeze
run_exit_handlers = atexit._run_exitfuncs

FILE_TYPES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
MEMORY_FILE_TYPES = (io.StringIO, io.BytesIO)
PROXY_TYPES = (_weakref.ProxyType, _weakref.CallableProxyType)
# Their weak references have callbacks that only keep their own books.
BOOKKEEPING_MODULES = ("weakref", "_weakrefset", "importlib._bootstrap", "_frozen_importlib")
ADDS_FOLDER_TO_PATH = not getattr(sys.flags, "safe_path", False)
STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Witness:
    """Made just after the freeze, so the collector lists it unless the script froze too."""


class Template:
    """What warm_up learns."""

    shadowable: frozenset[str] = frozenset()
    modules: frozenset[str] = frozenset()
    own_variables: dict[bytes, bytes] = {}
    needs_seeds = False
    filters: list[object] = []  # of warnings
    witness: Witness
    stdin: tuple[object, ...] = ()  # freeing these would do nothing


def read_ahead(path: str) -> None:
    try:
        with open(path, "rb", buffering=0) as file:
            while file.read(1 << 18):
                pass
    except OSError:
        pass


def fill_page_cache() -> None:
    with open("/proc/self/maps", "rb") as maps:
        mapped = {line.split(None, 5)[-1].strip() for line in maps if b" r-xp " in line}
    for path in mapped:
        if path.startswith(b"/"):
            read_ahead(os.fsdecode(path))


def variables_set_since_exec() -> dict[bytes, bytes]:
    """Python sets LC_CTYPE in the C locale, and a preloaded module may set anything."""
    with open("/proc/self/environ", "rb") as file:
        given = file.read().split(b"\0")
    return {name: value for name, value in os.environb.items() if name + b"=" + value not in given}


def preload() -> None:
    preloads = sys.argv[1:]
    del sys.argv[1:]
    for name in preloads:
        __import__(name)
    Template.modules = frozenset(sys.modules)
    Template.shadowable = frozenset(
        name.partition(".")[0] for name in Template.modules - START_UP_MODULES)
    Template.own_variables = variables_set_since_exec()
    Template.filters = list(getattr(sys.modules.get("warnings", _warnings), "filters"))
    Template.needs_seeds = not Template.modules.isdisjoint(
        ("random", "numpy.random", "tempfile", "multiprocessing"))
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    sys.modules["__main__"].__loader__ = loader("__main__", "")


def warm_up() -> None:
    fill_page_cache()
    sys.stdout.flush()
    sys.stderr.flush()
    # A collection writes to every object that it visits, and a clone pays for each page written.
    gc.collect()
    gc.freeze()
    Template.witness = Witness()
    # This maps the code that every job needs, which spares each clone those faults.
    with open(os.devnull, "w") as nowhere:
        exec("print(6 * 7, file=nowhere)", {"nowhere": nowhere})
    del nowhere
    nothing_is_left_to_do()


def replace_environment(packed: bytes) -> None:
    os.environb.clear()
    for variable in packed.split(b"\0")[:-1]:
        name, _, value = variable.partition(b"=")
        os.environb[name] = value
    os.environb.update(Template.own_variables)


def reseed() -> None:
    for name in ("random", "numpy.random"):
        if name in sys.modules:
            sys.modules[name].seed()
    if "tempfile" in sys.modules:
        setattr(sys.modules["tempfile"], "_name_sequence", None)
    if "multiprocessing" in sys.modules:
        sys.modules["multiprocessing"].current_process().authkey = os.urandom(32)


def reopen_stdin() -> None:
    """The old object remembers that a pipe cannot seek."""
    old = sys.stdin
    new = open(0, encoding=old.encoding, errors=old.errors, newline="\n", closefd=False)
    setattr(getattr(new.buffer, "raw"), "name", "<stdin>")
    vars(sys).update(stdin=new, __stdin__=new)
    Template.stdin = old, new, new.buffer, getattr(new.buffer, "raw")


def adopt(arguments: str, changed_environment: bytes, path: str, folder: str,
          has_new_stdin: bool) -> bool:
    if ADDS_FOLDER_TO_PATH:
        if Template.shadowable and not Template.shadowable.isdisjoint(
                name.partition(".")[0] for name in os.listdir(folder)):
            return False
        sys.path.insert(0, folder)
    if changed_environment:
        replace_environment(changed_environment)
    if has_new_stdin:
        reopen_stdin()
    sys.orig_argv[:] = arguments.split("\0")
    sys.argv[:] = sys.orig_argv[1:]
    sys.path_importer_cache[path] = None
    main = sys.modules["__main__"].__dict__
    main["__file__"] = main["__loader__"].path = path
    main["__cached__"] = None
    if Template.needs_seeds:
        reseed()
    return True


def plain_exit_code(request: SystemExit) -> int:
    """The code for the kernel, or -1 where Python has more to do, such as printing a message."""
    code = request.code
    if code is None:
        return 0
    return code & 0xFF if isinstance(code, int) and abs(code) < 1 << 31 else -1


def has_foreign_extension() -> bool:
    """Whether the script loaded compiled code whose way of cleaning up is unknown."""
    if len(sys.modules) == len(Template.modules):
        return False
    for name in sys.modules.keys() - Template.modules:
        path = object.__getattribute__(sys.modules[name], "__dict__").get("__file__") or ""
        if path.endswith(".so") and not path.startswith(STANDARD_LIBRARY + "/lib-dynload/"):
            return True
    return False


def acts_when_freed(item: object) -> bool:
    if isinstance(item, _weakref.ReferenceType):
        callback = item.__callback__
        # The second is how an abstract base class forgets a subclass.
        if callback is None or isinstance(callback, type(len)) and callback.__name__ == "_destroy":
            return False
        return getattr(callback, "__module__", None) not in BOOKKEEPING_MODULES
    if type(item) in FILE_TYPES:
        return not getattr(item, "closed") and item not in Template.stdin
    return type(item) not in MEMORY_FILE_TYPES


def can_be_flushed_in_any_order(items: "list[Any]") -> bool:
    """Whether all are plain files, none of which could complain or write where another does."""
    if (any(type(item) not in FILE_TYPES for item in items)
            or getattr(sys.modules.get("warnings", _warnings), "filters") != Template.filters):
        return False
    written = [os.fstat(item.fileno())[1:3] for item in items
               if type(item) is io.FileIO and item.writable()]
    wrappers = [item.fileno() for item in items
                if type(item) is io.TextIOWrapper and item.writable()]
    own = {item.fileno() for item in items if type(item) is io.FileIO}
    return (len(set(written)) == len(written) and len(set(wrappers)) == len(wrappers)
            and own.issuperset(item.fileno() for item in items))


def nothing_is_left_to_do() -> bool:
    """Flushes the standard streams, and tells whether taking Python apart could be observed."""
    if sys.flags.dev_mode or sys.flags.verbose or has_foreign_extension():
        return False
    objects = gc.get_objects()
    kinds = set(map(type, objects))
    if Witness not in kinds or not kinds.isdisjoint(PROXY_TYPES):
        return False
    suspects = {kind for kind in kinds
                if hasattr(kind, "__del__") or issubclass(kind, _weakref.ReferenceType)}
    left: "list[Any]" = [item for item in objects
                         if type(item) in suspects and acts_when_freed(item)] if suspects else []
    if left and not can_be_flushed_in_any_order(left):
        return False
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__, *left):
        if stream is not None and (stream not in left or stream.writable()):
            stream.flush()
    return True
