"""Model comparisons that are repeated under several conditions."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import rnnlab as rl

Settings = Mapping[str, Any]  # keyword arguments of `rl.compare`


def run_comparisons(
    output_directory: Path, cases: Mapping[str, Settings], **shared_settings: Any
) -> dict[str, pd.DataFrame]:
    """Run `rl.compare` for each case, in a subdirectory that is named after the case.

    The settings of a case override `shared_settings`. Gradient probes are disabled unless either enables them.
    """
    tables = {}
    for case_name, case_settings in cases.items():
        print(f"Training: {case_name}", flush=True)
        subdirectory_name = re.sub(r"\W+", "-", case_name.lower()).strip("-")
        settings = {"probe": False, **shared_settings, **case_settings}
        tables[case_name] = rl.compare(**settings, out=output_directory / subdirectory_name)
    return tables


def load_first_seed_models(table: pd.DataFrame) -> list[rl.Trained]:
    """Load the trained model of the first seed of each row of an `rl.compare` table."""
    runs_directory = Path(table.attrs["folder"], "runs")
    return [rl.load(runs_directory / run_ids[0]) for run_ids in table["run_ids"]]
