"""The public names are exactly those of docs/api.md, and each is fully documented."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import pytest

import rnnlab as rl

REPOSITORY_ROOT = Path(__file__).parents[1]
PUBLIC_MODULE_NAMES = [name for name in rl.__all__ if inspect.ismodule(getattr(rl, name))]


def collect_public_objects():
    public_objects = {name: getattr(rl, name) for name in rl.__all__ if name not in PUBLIC_MODULE_NAMES}
    for module_name in PUBLIC_MODULE_NAMES:
        module = getattr(rl, module_name)
        for name in module.__all__:
            public_objects[f"{module_name}.{name}"] = getattr(module, name)
    return public_objects


PUBLIC_OBJECTS = collect_public_objects()
CALLABLE_NAMES = [name for name, value in PUBLIC_OBJECTS.items() if callable(value)]
FUNCTION_NAMES = [name for name in CALLABLE_NAMES if not inspect.isclass(PUBLIC_OBJECTS[name])]


def test_api_page_lists_exactly_the_public_names():
    api_page = (REPOSITORY_ROOT / "docs/api.md").read_text(encoding="utf-8")
    listed_names = set(re.findall(r"`rl\.([\w.]+)", api_page)) - {"cells.NAME", "tasks.NAME"}
    builtin_names = {f"cells.{name}" for name in rl.cells.MODELS} | {
        f"tasks.{name}" for name in rl.tasks.TASKS
    }
    assert listed_names == PUBLIC_OBJECTS.keys() - builtin_names


def test_user_manual_uses_only_public_names():
    for page_path in (REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")):
        for name in re.findall(r"\b(?:rl|rnnlab)\.(\w+(?:\.\w+)?)", page_path.read_text(encoding="utf-8")):
            if page_path.name == "compiler.md" and name.startswith(("compiler.", "tracing.")):
                continue  # This page documents these two internal packages.
            is_public = name in PUBLIC_OBJECTS or name in PUBLIC_MODULE_NAMES
            is_public_member = name.partition(".")[0] in PUBLIC_OBJECTS
            is_placeholder_or_file = name.lower() in ("json", "cells.name", "tasks.name")
            assert is_public or is_public_member or is_placeholder_or_file, (page_path.name, name)


def test_every_public_callable_has_a_docstring():
    assert [name for name in CALLABLE_NAMES if not PUBLIC_OBJECTS[name].__doc__] == []


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_docstring_describes_arguments_and_result(name):
    function = PUBLIC_OBJECTS[name]
    docstring = inspect.getdoc(function)
    signature = inspect.signature(function)
    for parameter_name in signature.parameters:
        assert re.search(rf"^    \**{parameter_name}:", docstring, flags=re.MULTILINE), parameter_name
    if signature.return_annotation is not None:
        assert re.search(r"^(Returns|Yields):", docstring, flags=re.MULTILINE)


@pytest.mark.parametrize("name", CALLABLE_NAMES)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestFinder().find(PUBLIC_OBJECTS[name], name, globs={})
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in examples:
        runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0


def test_type_stub_exports_the_public_names():
    stub = ast.parse(Path(rl.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    exported_names = [node.asname for node in ast.walk(stub) if isinstance(node, ast.alias) and node.asname]
    assert sorted(exported_names) == rl.__all__
