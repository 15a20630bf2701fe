"""Constructors of the experiments of `sweep` and `train`."""

from collections.abc import Mapping
from pathlib import Path

from rnnlab.storage.constants import CommandName
from rnnlab.sweeps.experiment import Experiment
from rnnlab.sweeps.optuna_search import OptunaSearch
from rnnlab.sweeps.search_space import SearchSpace
from rnnlab.sweeps.sweep_file import read_sweep_file
from rnnlab.utils.errors import InputError
from rnnlab.utils.files import StrPath


def plan_sweep(sweep_file: StrPath | None, settings: Mapping[str, object]) -> Experiment:
    """Build the experiment of `sweep`. `settings` override the keys of `sweep_file`."""
    file_settings = {} if sweep_file is None else read_sweep_file(Path(sweep_file))
    return _create_experiment({**file_settings, **settings}, "sweep")


def plan_single_run(settings: Mapping[str, object]) -> Experiment:
    """Build the experiment of `train`, and raise `InputError` if `settings` describe several runs."""
    experiment = _create_experiment(settings, "train")
    if experiment.planned_run_count > 1:
        raise InputError(
            f"train takes one run, but these settings describe {experiment.planned_run_count} runs. Use sweep."
        )
    return experiment


def _create_experiment(settings: Mapping[str, object], command: CommandName) -> Experiment:
    search_space = SearchSpace.parse(settings)
    if search_space.search_method == "optuna":
        return OptunaSearch(search_space, command)
    return Experiment(search_space, command)
