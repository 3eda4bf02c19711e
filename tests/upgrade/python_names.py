"""Prints the public names of the package `mayfly` as JSON, each with its parameters."""
import importlib
import inspect
import json
from pathlib import Path

import mayfly

SPECIAL = ("__init__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__version__")


def describe(value):
    if not inspect.isfunction(value):
        return {}
    parameters = inspect.signature(value).parameters.values()
    return {
        "awaited": inspect.iscoroutinefunction(value),
        "positional": {place: each.name for place, each in enumerate(parameters)
                       if each.kind == each.POSITIONAL_OR_KEYWORD},
        "keywords": {"**" if each.kind == each.VAR_KEYWORD else each.name: True
                     for each in parameters},
        "defaults": {each.name: repr(each.default) for each in parameters
                     if each.default is not each.empty},
        "required": [each.name for each in parameters
                     if each.default is each.empty and each.kind != each.VAR_KEYWORD],
    }


def is_public(name):
    return not name.startswith("_") or name in SPECIAL


def find_names(module):
    own = [name for name, value in vars(module).items()
           if getattr(value, "__module__", None) == module.__name__]
    for name in filter(is_public, getattr(module, "__all__", own)):
        value = getattr(module, name)
        yield f"{module.__name__}.{name}", describe(value)
        if inspect.isclass(value):
            for member in filter(is_public, [*dir(value), *inspect.get_annotations(value)]):
                yield f"{module.__name__}.{name}.{member}", describe(getattr(value, member, None))


names = {"mayfly.__version__": describe(mayfly.__version__), **dict(find_names(mayfly))}
for path in Path(mayfly.__file__).parent.glob("[!_]*"):
    if path.suffix == ".py" or path.is_dir():
        module = importlib.import_module(f"mayfly.{path.stem}")
        names.update(find_names(module), **{module.__name__: {}})
print(json.dumps(names))
