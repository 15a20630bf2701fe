"""Tests of `noting_choices`."""

from rnnlab.engines.recording import noting_choices, record_choice


def test_noting_choices_collects_names_in_innermost_block_only():
    record_choice("associative")
    with noting_choices() as outer_names:
        record_choice("scan")
        with noting_choices() as inner_names:
            record_choice("fused")
        record_choice("deferred")
    record_choice("associative")
    assert outer_names == {"scan", "deferred"}
    assert inner_names == {"fused"}
