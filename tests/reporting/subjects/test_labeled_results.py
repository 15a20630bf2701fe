from rnnlab.nn.network import SINGLE_LAYER_NAME
from rnnlab.reporting.figures.line_styles import MODEL_COLORS
from rnnlab.reporting.subjects.labeled_results import LabeledResults


def test_expand_layers_keeps_model_color_and_varies_dash_pattern():
    models = LabeledResults.from_mapping({"gru": {SINGLE_LAYER_NAME: 1}, "lstm": {"layer1": 2, "layer2": 3}})
    layers = models.expand_layers(lambda layer_results: layer_results)
    assert layers.results == {"gru": 1, "lstm layer1": 2, "lstm layer2": 3}
    assert layers.legend["lstm layer1"] == {"color": MODEL_COLORS["lstm"], "linestyle": "-"}
    assert layers.legend["lstm layer2"] == {"color": MODEL_COLORS["lstm"], "linestyle": "--"}


def test_unlabeled_result_has_no_legend_entry_or_prefix():
    results = LabeledResults.from_mapping({"": "steady"})
    assert results.legend == {}
    assert results.build_summary_lines() == ["steady."]
