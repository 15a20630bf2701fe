import inspect
import pydoc

import pytest

import rnnlab as rl
from rnnlab.api.keywords import FlowKeywords, RunKeywords, SweepKeywords
from rnnlab.config.settings import FLOW_SETTINGS, SEARCH_SETTINGS, SETTINGS


def test_typed_keywords_match_setting_declarations():
    assert FlowKeywords.__optional_keys__ == FLOW_SETTINGS.keys()
    assert RunKeywords.__optional_keys__ == SETTINGS.keys()
    assert SweepKeywords.__optional_keys__ == SETTINGS.keys() | SEARCH_SETTINGS.keys()


@pytest.mark.parametrize(
    ("function_name", "expected_names"),
    [
        ("train", SETTINGS.keys()),
        ("sweep", SETTINGS.keys() | SEARCH_SETTINGS.keys()),
        ("compare", SETTINGS.keys() - {"model"} | {"seeds"}),
        ("horizon", SETTINGS.keys() - {"model"} | {"seeds"}),
        ("analyze_flow", FLOW_SETTINGS.keys()),
    ],
)
def test_help_shows_every_setting(function_name, expected_names):
    function = getattr(rl, function_name)
    assert expected_names <= inspect.signature(function).parameters.keys()
    help_text = pydoc.render_doc(function)
    assert [name for name in expected_names if f"    {name}: " not in help_text] == []
