"""One result for each model, with the line style and the legend label of each model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from rnnlab.diagnostics.results import Columns, SummaryRow, concatenate_columns
from rnnlab.nn.network import SINGLE_LAYER_NAME
from rnnlab.reporting.figures.line_styles import DASH_PATTERNS, LineStyle, assign_line_styles
from rnnlab.reporting.formatting import prepend_label

ResultT = TypeVar("ResultT")
OtherT = TypeVar("OtherT")


@dataclass(frozen=True, eq=False)
class LabeledResults(Generic[ResultT]):
    """Results of one type, such as those of one diagnostic. A single unlabeled result has the empty label.

    Attributes:
        results: The results by label.
        line_styles: The line style of each label.
        legend_labels: The text that legends show for each label.
    """

    results: Mapping[str, ResultT]
    line_styles: Mapping[str, LineStyle]
    legend_labels: Mapping[str, str]

    @classmethod
    def from_mapping(cls, results: Mapping[str, ResultT]) -> "LabeledResults[ResultT]":
        """Assign the default line styles, and use the labels themselves in legends."""
        return cls(results, assign_line_styles(results), {label: label for label in results})

    @property
    def legend(self) -> dict[str, LineStyle]:
        """The line style of each labeled result, by legend label."""
        return {self.legend_labels[label]: self.line_styles[label] for label in self.results if label}

    def filter_results(self, predicate: Callable[[ResultT], bool]) -> "LabeledResults[ResultT]":
        """Keep the results for which `predicate` holds."""
        results = {label: result for label, result in self.results.items() if predicate(result)}
        return LabeledResults(results, self.line_styles, self.legend_labels)

    def map_results(self, function: Callable[[ResultT], OtherT]) -> "LabeledResults[OtherT]":
        """Replace each result with the value of `function` on it."""
        results = {label: function(result) for label, result in self.results.items()}
        return LabeledResults(results, self.line_styles, self.legend_labels)

    def expand_layers(
        self, get_layers: Callable[[ResultT], Mapping[str, OtherT]]
    ) -> "LabeledResults[OtherT]":
        """Make one result for each layer, in the color of its model and with a dash pattern for each layer."""
        layer_results = {}
        line_styles = {}
        for model_label, result in self.results.items():
            for index, (layer_name, layer_result) in enumerate(get_layers(result).items()):
                line_style = self.line_styles[model_label].copy()
                if index > 0:
                    line_style["linestyle"] = DASH_PATTERNS[index % len(DASH_PATTERNS)]
                label = format_layer_label(model_label, layer_name)
                layer_results[label] = layer_result
                line_styles[label] = line_style
        legend_labels = {label: self.legend_labels.get(label, label) for label in layer_results}
        return LabeledResults(layer_results, line_styles, legend_labels)

    def build_summary_lines(self, describe_result: Callable[[ResultT], str] = str) -> list[str]:
        """Build one sentence for each result, prefixed with its label."""
        summary_lines = []
        for label, result in self.results.items():
            description = describe_result(result).removesuffix(".")
            summary_lines.append(prepend_label(label, f"{description}."))
        return summary_lines

    def build_table(self, build_rows: Callable[[ResultT], Iterable[SummaryRow]]) -> list[SummaryRow]:
        """Collect the rows of every result, with its label in the column `model`."""
        rows: list[SummaryRow] = []
        for label, result in self.results.items():
            rows += [{"model": label, **row} for row in build_rows(result)]
        return rows

    def build_data(self, build_columns: Callable[[ResultT], Columns]) -> Columns | None:
        """Concatenate the columns of every result, with its label in `model`. Return None if there are none."""
        blocks = []
        for label, result in self.results.items():
            columns = build_columns(result)
            if columns:
                blocks.append({"model": label, **columns})
        return concatenate_columns(blocks) if blocks else None


def format_layer_label(model_label: str, layer_name: str) -> str:
    """Append `layer_name` to `model_label`, unless the model is a single cell."""
    if layer_name == SINGLE_LAYER_NAME:
        return model_label
    return f"{model_label} {layer_name}".strip()
