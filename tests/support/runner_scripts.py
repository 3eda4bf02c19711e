"""Scripts that could tell the warm runner's shortcuts, at an import or at exit, from the usual."""

# Each has a script, and text that it must print on either stream.
SHORTCUT_SCRIPTS = {
    "the_usual_imports": ("""
        import json, re, collections, typing, itertools, math, sys
        print(*sys.modules, sep="\\n")
        print(hasattr(collections, "abc"), json.dumps(re.split(",", "a,b")))
        print([repr(finder).split(" at ")[0] for finder in sys.meta_path], __import__)
        """, 'True ["a", "b"]'),
    "a_submodule_that_was_not_imported": ("import collections; collections.abc", ""),
    "a_submodule_that_is_not_common": (
        "import json.tool, sys; print(list(sys.modules))", "json.tool"),
    "an_import_by_name": ("""
        import importlib, sys
        print(importlib.import_module("json.decoder").__name__, list(sys.modules))
        """, "json.decoder"),
    "a_file_that_the_script_writes": ("""
        with open("heapq.py", "w") as file: file.write("print('local heapq')")
        import heapq, os
        os.unlink("heapq.py")
        """, "local heapq"),
    "a_file_in_place_of_what_a_module_needs": ("""
        import os, sys
        os.makedirs("extra", exist_ok=True)
        with open("extra/keyword.py", "w") as file: file.write("raise ValueError('local')")
        sys.path.insert(0, "extra")
        import json
        """, "ValueError: local"),
    "no_library_on_the_path": ("import sys; sys.path.clear(); import json", "No module named"),
    "a_blocked_module": ("import sys; sys.modules['re'] = None; import json", "halted"),
    "a_blocked_accelerator": ("""
        import sys
        sys.modules["_heapq"] = None
        import heapq
        print(type(heapq.heappush))
        """, "<class 'function'>"),
    "a_stand_in_for_a_module": ("""
        import sys
        sys.modules["math"] = type(sys)("math")
        import random
        """, "cannot import name"),
    "a_patched_function": ("""
        import math
        math.sqrt = abs
        import random
        print(random._sqrt)
        """, "<built-in function abs>"),
    "a_second_import": ("""
        import sys, string
        first = sys.modules.pop("string")
        first.digits = "changed"
        import string
        print(string is first, string.digits)
        """, "False 0123456789"),
    "a_finder": ("""
        import sys
        class Finder:
            def find_spec(self, name, *_): print("finding", name)
        sys.meta_path.insert(0, Finder())
        import textwrap
        """, "finding re"),
    "another_import_function": ("""
        import builtins
        usual = __import__
        builtins.__import__ = lambda name, *rest: print("importing", name) or usual(name, *rest)
        import bisect
        """, "importing _bisect"),
    "a_tracer": ("""
        import sys
        files = set()
        sys.settrace(lambda frame, *_: files.add(frame.f_code.co_filename.split("/")[-1]))
        import bisect
        sys.settrace(None)
        print(sorted(files))
        """, "bisect.py"),
    "threads_that_import_at_once": ("""
        import _thread, sys, time
        sys.setswitchinterval(1e-6)
        found = []
        def work():
            import fractions
            found.append(fractions.Fraction(1, 2))
        for _ in range(8): _thread.start_new_thread(work, ())
        while len(found) < 8: time.sleep(0.01)
        print(sum(found), len(set(map(type, found))))
        """, "4 1"),
    "an_error_in_an_import": ("""
        with open("broken.py", "w") as file: file.write("import typing, json\\njson.loads('')")
        import broken
        """, "JSONDecodeError"),
    "a_finalizer_in_a_module": ("""
        import string
        class Noisy:
            def __del__(self, write=__import__("os").write): write(1, b"freed")
        string.kept = Noisy()
        """, "freed"),
    "numbers_after_a_finder_was_added": ("""
        import sys
        sys.meta_path.append(type("Finder", (), {"find_spec": lambda *_: None})())
        import array, collections.abc, decimal, fractions, numbers
        print(isinstance(decimal.Decimal(1), numbers.Number),
              decimal.Decimal("0.5") == fractions.Fraction(1, 2),
              isinstance(array.array("b"), collections.abc.MutableSequence))
        """, "True True True"),
    "files_that_are_left_open": ("""
        kept, source = open("/dev/stdout", "w"), open(__file__)
        kept.write(source.read(9).strip() + "last")
        print("first")
        """, "first\nkept, solast"),
    "one_file_that_is_open_twice": ("""
        first, second = open("/dev/stdout", "w"), open("/dev/stdout", "wb")
        second.write(b"b"), first.write("a")
        """, "ab"),
    "a_file_that_cannot_be_flushed": ("full = open('/dev/full', 'w'); full.write('x')", ""),
    "a_warning_about_an_open_file": ("""
        import warnings
        warnings.simplefilter("always")
        source = open(__file__)
        """, "unclosed file"),
    "pickles_and_copies": ("""
        import copy, dataclasses, datetime, decimal, pickle, re
        @dataclasses.dataclass
        class Row:
            cells: list
        row = Row([re.compile("a"), decimal.Decimal("1.10"), datetime.date(2000, 1, 2)])
        print(pickle.loads(pickle.dumps(copy.deepcopy(row))))
        """, "Decimal('1.10')"),
}
