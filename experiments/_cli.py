"""The command line of an experiment script: argument parsing, terminal output and the HTML report."""

import argparse
import inspect
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import pandas as pd
from matplotlib.figure import Figure

import rnnlab as rl

Section = list[Figure | pd.DataFrame | str]
# The keys are headings, from which `rl.write_report` derives the PNG and CSV file names.
Report = dict[str, Section]
ExperimentFunction = Callable[..., Report]  # takes `output_directory`, `quick` and optionally `data`

COMPILATION_CACHE_DIRECTORY = "runs/.compiled"


def main(run_experiment: ExperimentFunction) -> None:
    """Run an experiment with the arguments of this process and a persistent compilation cache."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", COMPILATION_CACHE_DIRECTORY)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    run_command_line(run_experiment)


def run_command_line(run_experiment: ExperimentFunction, argv: Sequence[str] | None = None) -> Report:
    """Parse `argv`, run the experiment, write its report and print its tables.

    The docstring of the experiment's module supplies the `--help` text and the report's title and introduction.
    """
    module = sys.modules[run_experiment.__module__]
    script_name = Path(inspect.getfile(module)).stem
    description = inspect.getdoc(module) or ""
    accepts_data = "data" in inspect.signature(run_experiment).parameters
    parser = _build_parser(script_name, description, accepts_data)
    arguments = vars(parser.parse_args(argv))
    output_directory = arguments.pop("out")
    if output_directory is None:
        output_directory = Path("runs", f"{script_name}-quick" if arguments["quick"] else script_name)

    title, *intro_paragraphs = description.split("\n\n")
    try:
        report = run_experiment(output_directory, **arguments)
        report_path = rl.write_report(output_directory, title, report, intro=intro_paragraphs)
    except rl.InputError as error:
        parser.exit(2, f"{error}\n")
    _print_report(report)
    print(f"\nWrote {report_path} in {time.process_time() / 60:.1f} CPU-minutes.")
    return report


def _build_parser(script_name: str, description: str, accepts_data: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m experiments.{script_name}", description=description)
    parser.add_argument("--quick", action="store_true", help="run a smoke test at tiny sizes")
    parser.add_argument(
        "--out",
        type=Path,
        help=f"output directory (default: runs/{script_name}, or runs/{script_name}-quick with --quick)",
    )
    if accepts_data:
        parser.add_argument("--data", help="dataset file to use instead of downloading the default dataset")
    return parser


def _print_report(report: Report) -> None:
    for heading, section in report.items():
        print(f"\n{heading}")
        for item in section:
            if isinstance(item, pd.DataFrame):
                table_text = item.to_string(index=False, float_format="{:.4g}".format)
                print(table_text, *item.attrs.get("notes", ()), sep="\n")
            elif isinstance(item, str):
                print(item)
