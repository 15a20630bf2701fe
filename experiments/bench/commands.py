"""Every command as a separate process, at a typical size and at ten times that size."""

import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.bench._markdown import print_row, print_table_header
from experiments.bench._subprocesses import ResourceUsage, clear_compilation_cache, measure_rnnlab_command


class CommandPair(NamedTuple):
    """The arguments of a command at both sizes. `{phase}` gives each invocation a new output directory."""

    typical_arguments: str
    large_arguments: str | None = None


def make_training_pair(task: str, file_extension: str) -> CommandPair:
    def format_arguments(scale: int) -> str:
        return (
            f"train --model gru --steps {20 * scale} --task {task} --data {task}{scale}.{file_extension} "
            f"--out {task}{scale}-{{phase}}"
        )

    return CommandPair(format_arguments(1), format_arguments(10))


COMMAND_PAIRS = [
    CommandPair("--help"),
    CommandPair("list"),
    CommandPair("compare --out compare-{phase}", "compare --length 1000 --out compare-{phase}"),
    CommandPair(
        "train --task adding --no-stop-early --out train-{phase}",
        "train --task adding --no-stop-early --steps 20000 --out train-{phase}",
    ),
    CommandPair("flow --length 1000 --out flow-{phase}", "flow --length 10000 --out flow-{phase}"),
    CommandPair("sweep sweep1.toml --out sweep1-{phase}", "sweep sweep10.toml --out sweep10-{phase}"),
    CommandPair(
        "horizon --models srn gru --max-length 64 --out horizon-{phase}",
        "horizon --models srn gru --max-length 640 --out horizon-{phase}",
    ),
    make_training_pair("text", "txt"),
    make_training_pair("music", "json"),
    make_training_pair("series", "csv"),
    make_training_pair("arrays", "npz"),
    # These read the output directories of the commands above.
    CommandPair("generate text1-warm --steps 500", "generate text1-warm --steps 5000"),
    CommandPair("predict series1-warm --data series1.csv", "predict series1-warm --data series10.csv"),
    CommandPair("report sweep1-warm", "report sweep10-large"),
]
LONG_SEQUENCE_COMMAND = (
    "train --model lstm:hidden=64 --task adding --length 100000 --batch 16 --steps 1 --out long"
)


def write_input_files(directory: Path, scale: int) -> None:
    """Write `scale` times each of: a sweep of 8 runs, 1 MB of text, 400 pieces, 20,000 rows and 2,000 sequences."""
    sweep_definition = f'model = ["srn", "gru"]\nlr = [0.01, 0.03]\nseeds = {2 * scale}'
    (directory / f"sweep{scale}.toml").write_text(sweep_definition)

    rng = np.random.default_rng(0)
    character_codes = rng.integers(58, 123, scale * 10**6, np.uint8)
    (directory / f"text{scale}.txt").write_bytes(character_codes.tobytes())

    pieces = [rng.integers(50, 80, (rng.integers(25, 100), 4)).tolist() for _ in range(400 * scale)]
    (directory / f"music{scale}.json").write_text(json.dumps(pieces))

    row_count = 20_000 * scale
    values = np.sin(np.arange(row_count) / 9) + rng.normal(0, 0.1, row_count)
    dates = pd.date_range("2000", periods=row_count, freq="h")
    pd.DataFrame({"date": dates, "value": values}).to_csv(directory / f"series{scale}.csv", index=False)

    inputs = rng.normal(size=(2000 * scale, 100, 4)).astype(np.float32)
    np.savez(directory / f"arrays{scale}.npz", inputs=inputs, targets=inputs[:, 0, 0] > 0)


def print_usage_row(
    arguments: str,
    cold_usage: ResourceUsage,
    warm_usage: ResourceUsage | None = None,
    large_usage: ResourceUsage | None = None,
) -> None:
    label, _, _ = arguments.partition(" --out")
    usages = (cold_usage, warm_usage, large_usage)
    time_cells = ["" if usage is None else f"{usage.seconds:.1f}" for usage in usages]
    peak_megabytes = max(usage.peak_megabytes for usage in usages if usage is not None)
    print_row(f"`{label}`", *time_cells, f"{peak_megabytes:.0f}")


def benchmark_command_pair(directory: Path, pair: CommandPair) -> None:
    clear_compilation_cache(directory)
    cold_usage = measure_rnnlab_command(directory, pair.typical_arguments.format(phase="cold"))
    warm_usage = measure_rnnlab_command(directory, pair.typical_arguments.format(phase="warm"))
    large_usage = None
    if pair.large_arguments is not None:
        measure_rnnlab_command(
            directory, pair.large_arguments.format(phase="warmup")
        )  # fills the compilation cache
        large_usage = measure_rnnlab_command(directory, pair.large_arguments.format(phase="large"))
    print_usage_row(pair.typical_arguments, cold_usage, warm_usage, large_usage)


def main() -> None:
    print_table_header(
        "Commands",
        "Seconds for the whole process. Cold starts with an empty compilation cache, and warm repeats the command "
        "with a new output directory. The 10× command has a warm cache and ten times the length, updates, runs or "
        "data; a command that trains on a dataset has ten times both the data and the updates.",
        ["command", "cold", "warm", "10×", "peak MB"],
    )
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for scale in (1, 10):
            write_input_files(directory, scale)
        for pair in COMMAND_PAIRS:
            benchmark_command_pair(directory, pair)
        clear_compilation_cache(directory)
        print_usage_row(LONG_SEQUENCE_COMMAND, measure_rnnlab_command(directory, LONG_SEQUENCE_COMMAND))
