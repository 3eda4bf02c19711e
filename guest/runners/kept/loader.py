"""Loads the kept interpreter's modules, whose texts guest/init/kept_source.h puts in SOURCES.

They must run on any image's Python, from 3.7 on, and so need only the standard library.
"""
import sys

MODULES = ("mayfly_streams", "mayfly_displays", "mayfly_cells", "mayfly_ipython",
           "mayfly_interpreter")

# The user's files must not stand in for the modules that these import.
user_path = sys.path[:]
sys.path[:] = filter(None, user_path)
for name, source in zip(MODULES, globals()["SOURCES"]):
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, "<mayfly>", "exec", dont_inherit=True), vars(module))
sys.path[:] = user_path

module.Notebook().serve()
