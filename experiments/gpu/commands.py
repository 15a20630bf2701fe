"""End-to-end checks of the commands, each in a new process. Each engine starts with an empty compilation cache."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.bench._markdown import print_row, print_table_header
from experiments.bench._subprocesses import RNNLAB_CLI_CODE
from rnnlab.config.settings import EngineName
from rnnlab.utils.platform import describe_devices


class SweepSize(NamedTuple):
    sequence_length: int
    hidden_size: int
    seed_count: int
    update_count: int


FULL_SIZE = SweepSize(sequence_length=500, hidden_size=64, seed_count=16, update_count=1000)
SMOKE_TEST_SIZE = SweepSize(sequence_length=6, hidden_size=4, seed_count=1, update_count=20)
LEARNING_RATES = [0.001, 0.003, 0.01, 0.03]
SWEEP_TEMPLATE = """
task = "adding"
model = "lstm"
lr = {learning_rates}
stop_early = false
engine = "{engine}"
length = {size.sequence_length}
hidden = {size.hidden_size}
seeds = {size.seed_count}
steps = {size.update_count}
"""


@dataclass(frozen=True)
class CommandChecker:
    """Runs commands in `directory` with one engine, and prints a table row for each."""

    directory: Path
    engine: EngineName
    size: SweepSize

    def check_sweep(self) -> bool:
        definition = SWEEP_TEMPLATE.format(learning_rates=LEARNING_RATES, engine=self.engine, size=self.size)
        (self.directory / "sweep.toml").write_text(definition)
        output_name = f"{self.engine}-sweep"
        arguments = f"sweep sweep.toml --out {output_name}"
        return self._check_command("sweep", arguments, partial(self._are_runs_complete, output_name))

    def check_resumed_comparison(self) -> bool:
        """Check that a comparison that is resumed at half of its updates equals an uninterrupted one."""
        update_count = self.size.update_count
        compare_command = (
            f"compare --models srn gru --seeds 2 --length 20 --hidden {self.size.hidden_size} "
            f"--engine {self.engine} --lr 0.01 --widen 0 --no-stop-early --eval-every {update_count // 2}"
        )
        uninterrupted_name = f"{self.engine}-uninterrupted"
        resumed_name = f"{self.engine}-resumed"
        pass_flags = [
            self._check_command(
                "compare",
                f"{compare_command} --steps {update_count} --out {uninterrupted_name}",
                partial(self._are_runs_complete, uninterrupted_name),
            ),
            self._check_command(
                "compare, first half",
                f"{compare_command} --steps {update_count // 2} --out {resumed_name}",
                partial(self._are_runs_complete, resumed_name),
            ),
            self._check_command(
                "compare, resumed with equal losses",
                f"{compare_command} --steps {update_count} --out {resumed_name}",
                partial(self._are_losses_equal, resumed_name, uninterrupted_name),
            ),
        ]
        return all(pass_flags)

    def check_flow(self) -> bool:
        arguments = (
            f"flow --models srn lstm --task adding --length {2 * self.size.sequence_length} --out flow"
        )
        return self._check_command("flow", arguments, self._is_flow_finite)

    def _check_command(self, label: str, arguments: str, is_output_valid: Callable[[], bool]) -> bool:
        environment = {**os.environ, "RNNLAB_CACHE": str(self.directory / f"{self.engine}-cache")}
        command = [sys.executable, "-c", RNNLAB_CLI_CODE, *arguments.split()]
        start_time = time.perf_counter()
        process = subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start_time
        has_passed = process.returncode == 0 and describe_devices() in process.stdout and is_output_valid()
        print_row(label, self.engine, f"{seconds:.1f}", "passed" if has_passed else "**failed**")
        if not has_passed:
            print(process.stdout, process.stderr, sep="\n", file=sys.stderr)
        return has_passed

    def _read_results(self, output_name: str) -> pd.DataFrame:
        return pd.read_csv(self.directory / output_name / "results.csv")

    def _are_runs_complete(self, output_name: str) -> bool:
        results = self._read_results(output_name)
        uses_engine = self.engine == "auto" or (results["engine_used"] == self.engine).all()
        return uses_engine and (results["status"] == "done").all() and np.isfinite(results["test_loss"]).all()

    def _are_losses_equal(self, actual_name: str, expected_name: str) -> bool:
        columns = ["steps", "test_loss"]
        return self._read_results(actual_name)[columns].equals(self._read_results(expected_name)[columns])

    def _is_flow_finite(self) -> bool:
        flow_table = pd.read_csv(self.directory / "flow" / "flow.csv")
        return np.isfinite(flow_table["log10_median"]).all()


def run_section(is_smoke_test: bool) -> bool:
    size = SMOKE_TEST_SIZE if is_smoke_test else FULL_SIZE
    description = (
        f"Times include compilation. The sweep trains {len(LEARNING_RATES) * size.seed_count} LSTMs with "
        f"{size.hidden_size} units at T = {size.sequence_length} for {size.update_count:,} updates."
    )
    print_table_header("Commands", description, ["command", "engine", "seconds", "result"])
    with tempfile.TemporaryDirectory() as directory_name:
        auto_checker = CommandChecker(Path(directory_name), "auto", size)
        fused_checker = CommandChecker(Path(directory_name), "fused", size)
        pass_flags = [
            auto_checker.check_sweep(),
            auto_checker.check_resumed_comparison(),
            fused_checker.check_sweep(),
            fused_checker.check_resumed_comparison(),
            auto_checker.check_flow(),
        ]
    return all(pass_flags)
