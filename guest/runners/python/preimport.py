"""Imports common standard modules in the template, hides them, and hands each over on demand.

preimport.c runs this in a namespace of its own. A module is handed over only if importing it now
would give what it gave in the template. Otherwise Python imports it as usual.
"""

import builtins
import sys
from os import sysconf

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Importing these reads no variable, stream or thread, so it does not matter when that happens. None
# needs `_decimal`, which before 3.13 stays tied to the first `numbers` that it has imported.
COMMON_MODULES = """
    __future__ argparse array base64 bisect collections.abc contextlib copy csv dataclasses datetime
    enum functools heapq itertools json math numbers operator pathlib random re string struct
    textwrap traceback typing
""".split()

BUILT_IN = frozenset(sys.builtin_module_names)

modules = sys.modules
bootstrap: "Any" = modules["_frozen_importlib"]
path_finder: "Any" = modules["_frozen_importlib_external"].PathFinder
import_lock: "Any" = bootstrap._ImportLockContext()


class Record:
    """What the import of one module did."""

    __slots__ = "imports", "bindings", "joins_parent", "size", "is_waiting"

    def __init__(self) -> None:
        self.imports: list[str] = []  # in order, with those that failed
        self.bindings: "list[tuple[str, str, Any]]" = []  # from MODULE import NAME, and its value
        self.joins_parent = False  # it is a submodule that its package does not import
        self.size = 0
        self.is_waiting = True


recorded: dict[str, Record] = {}
records: dict[str, Record] = {}  # copies of those, in which a binding has its value's id
template_modules: "dict[str, Any]" = {}
template_path = list(sys.path)


def import_settings() -> tuple[object, ...]:
    return builtins.__import__, id(sys.modules), list(sys.meta_path), list(sys.path_hooks)


template_settings = import_settings()


def resident_bytes() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as figures:
        return int(figures.read().split()[1]) * sysconf("SC_PAGE_SIZE")


class Recorder:
    """Stands in for two of Python's functions while the modules are imported."""

    def __init__(self) -> None:
        self.original_import, self.original_load = builtins.__import__, bootstrap._find_and_load
        self.loading: dict[str, Record] = {}
        self.known = set(modules)
        self.resident = resident_bytes()

    def note_aliases(self, record: Record) -> None:
        """These are entries that a module has put in sys.modules by itself."""
        if not self.known.issuperset(modules):
            aliases = [name for name in modules if name not in self.known]
            self.known.update(aliases)
            record.imports += aliases
            recorded.update((name, Record()) for name in aliases)

    def run_import(self, name: str, namespace: "Any" = None, local: "Any" = None,
                   names: "Any" = (), level: int = 0) -> object:
        record = next(reversed(self.loading.values()))
        self.note_aliases(record)
        source = bootstrap._resolve_name(name, namespace["__package__"], level) if level else name
        record.imports.append(source)
        module = self.original_import(name, namespace, local, names, level)
        members = vars(module)
        for member in members.get("__all__", members) if names == ("*",) else names or ():
            if f"{source}.{member}" in modules:
                record.imports.append(f"{source}.{member}")
            elif member in members:
                record.bindings.append((source, member, members[member]))
        return module

    def load(self, name: str, importer: object) -> object:
        if name in modules:
            return self.original_load(name, importer)
        record = self.loading[name] = Record()
        self.known.add(name)
        try:
            module = self.original_load(name, importer)
        finally:
            del self.loading[name]
        self.note_aliases(record)
        record.joins_parent = "." in name and name.rpartition(".")[0] not in self.loading
        before, self.resident = self.resident, resident_bytes()
        record.size = self.resident - before
        recorded[name] = record
        return module


def import_all() -> None:
    recorder = Recorder()
    setattr(builtins, "__import__", recorder.run_import)
    bootstrap._find_and_load = recorder.load
    for name in COMMON_MODULES:
        try:
            bootstrap._gcd_import(name)
        except ImportError:  # an image may leave out a part of the library
            pass
    setattr(builtins, "__import__", recorder.original_import)
    bootstrap._find_and_load = recorder.original_load

    template_modules.update(modules)
    for name, record in recorded.items():
        del modules[name]
        if record.joins_parent:
            parent, _, child = name.rpartition(".")
            delattr(template_modules[parent], child)


def gather_records() -> None:
    """Even reading an object writes to its page, so a clone gets copies that lie side by side."""
    copies: dict[str, str] = {}

    def copy_of(text: str) -> str:
        return copies.setdefault(text, text.encode().decode())

    for name, record in recorded.items():
        copy = records[copy_of(name)] = Record()
        copy.imports = [copy_of(other) for other in dict.fromkeys(record.imports)]
        copy.bindings = [(copy_of(source), copy_of(member), id(value))
                         for source, member, value in record.bindings]
        copy.joins_parent, copy.size = record.joins_parent, record.size


def plan(name: str, seen: set[str], order: list[str]) -> bool:
    """Lists what importing `name` would load. False if the script has changed any of that."""
    if "." in name and not plan(name.rpartition(".")[0], seen, order):
        return False
    if name in seen:
        return True
    seen.add(name)
    if name in modules:
        return modules[name] is template_modules.get(name)
    record = records.get(name)
    if record is None or not record.is_waiting:
        return name not in template_modules
    for other in record.imports:
        if not plan(other, seen, order):
            return False
    for source, member, value_id in record.bindings:
        if source in modules and id(modules[source].__dict__.get(member)) != value_id:
            return False
    order.append(name)
    return True


def is_shadowed(names: set[str]) -> bool:
    if [folder for folder in sys.path if folder in template_path] != template_path:
        return True
    added = [folder for folder in sys.path if folder not in template_path]
    for name in names:
        if ("." not in name and name not in modules and name not in BUILT_IN
                and path_finder.find_spec(name, added)):
            return True
    return False


def comes_from_the_script(failure: Exception) -> bool:
    """As one does that a signal's handler raises."""
    trace = failure.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace is not None and trace.tb_frame.f_globals is not globals() \
        and not trace.tb_frame.f_code.co_filename.startswith("<frozen ")


def hand_over(name: str) -> int:
    """Gives the bytes of the modules that it has put in sys.modules."""
    seen: set[str] = set()
    order: list[str] = []
    size = 0
    with import_lock:
        try:
            if (import_settings() != template_settings or not plan(name, seen, order)
                    or is_shadowed(seen)):
                return 0
        except Exception as failure:
            if comes_from_the_script(failure):
                raise
            return 0  # the script has broken something, and the usual import will tell
        if "random" in order:
            template_modules["random"].seed()
        for each in order:
            record = records[each]
            record.is_waiting = False
            if record.joins_parent:
                parent, _, child = each.rpartition(".")
                setattr(template_modules[parent], child, template_modules[each])
            size += record.size
        modules.update({each: template_modules[each] for each in order})
    return size
