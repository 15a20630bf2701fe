from hypothesis import given, strategies as st

from rnnlab.reporting.figures.line_styles import assign_line_styles

LABELS = ["srn", "lstm", "gru", "lstm:hidden=8", "lstm1997", *"abcdefghij"]


@given(st.lists(st.sampled_from(LABELS), unique=True))
def test_line_styles_are_distinct_and_standard_models_keep_their_colors(labels):
    line_styles = assign_line_styles(labels)
    assert len({tuple(line_style.values()) for line_style in line_styles.values()}) == len(labels)
    for model_name in {"srn", "lstm", "gru"}.intersection(labels):
        assert line_styles[model_name] == assign_line_styles([model_name])[model_name]
