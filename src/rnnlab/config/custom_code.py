"""Loading a custom factory that is named as `path/to/file.py:function`."""

import functools
import hashlib
import importlib.util
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rnnlab.utils.errors import InputError, format_exception, make_unknown_name_error


def get_source_path(name: str) -> Path | None:
    """Return the path in a `name` of the form `path/to/file.py:function`, or None for any other name."""
    match = re.fullmatch(r"(?P<path>.*\.py)(:[^:]*)?", name)
    return Path(match["path"]).expanduser() if match else None


def load_custom_factory(name: str, kind: str) -> Callable[..., Any]:
    """Execute the file in `name` and return the function that it names.

    A name that refers to an object, such as a `Cell`, gives a factory that returns that object. `kind` is the
    noun for error messages, such as "model".
    """
    path = get_source_path(name)
    if path is None or not path.is_file():
        raise InputError(f"No such file for the {kind} {name!r}: {path}.")
    module = _import_file(path.resolve(), hashlib.sha256(path.read_bytes()).hexdigest())

    attribute_name = name.rpartition(".py")[2].removeprefix(":")
    function_names = _list_defined_functions(module)
    if not attribute_name:
        example_name = function_names[0] if function_names else "function"
        raise InputError(f"The {kind} {name!r} must include a function name, as in {name}:{example_name}.")
    if not hasattr(module, attribute_name):
        raise make_unknown_name_error("function", attribute_name, function_names)

    attribute = getattr(module, attribute_name)
    if callable(attribute):
        return attribute
    return lambda: attribute


def _list_defined_functions(module: types.ModuleType) -> list[str]:
    """List the callables that `module` defines, excluding those that it imports."""
    return [
        name
        for name, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", None) == module.__name__
    ]


@functools.cache
def _import_file(path: Path, content_digest: str) -> types.ModuleType:
    """Execute `path` as a module, once for each `content_digest`, so that an edited file is executed again."""
    module_spec = importlib.util.spec_from_file_location(f"rnnlab_custom_{content_digest[:16]}", path)
    assert module_spec, "a .py file always has a loader"
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[module_spec.name] = module
    sys.path.insert(0, str(path.parent))  # As with `python file.py`, the file can import sibling modules.
    try:
        # The standard loader could reuse stale bytecode after an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"Executing {path} raised {format_exception(error)}") from error
    finally:
        sys.path.remove(str(path.parent))
    return module
