"""The public functions that train: `train`, `sweep`, `compare` and `horizon`.

Each has two overloads. The first shows the settings to an editor, and the second lets a type checker accept the
options of a model or task, which are passed in the same way.
"""

from collections.abc import Sequence
from typing import Any, Never, Unpack, overload

import pandas as pd

from rnnlab.api.experiments import (
    DaskScheduler,
    choose_directory,
    plan_comparison,
    plan_horizon_search,
    run_experiment,
)
from rnnlab.api.keywords import Models, RunKeywords, SweepKeywords, SweepValues, document_settings
from rnnlab.config.settings import (
    DEFAULT_INITIAL_LENGTH,
    DEFAULT_MAX_LENGTH,
    DEFAULT_MODELS,
    DEFAULT_WIDENING_COUNT,
    SEARCH_SETTINGS,
    SETTINGS,
)
from rnnlab.inference.loading import load
from rnnlab.inference.trained import Trained
from rnnlab.sweeps.horizon import build_horizon_table
from rnnlab.sweeps.planning import plan_single_run, plan_sweep
from rnnlab.sweeps.scheduler import MetricsCallback
from rnnlab.utils.files import StrPath


@overload
def train(
    *,
    out: StrPath | None = None,
    callback: MetricsCallback | None = None,
    **settings: Unpack[RunKeywords[Never]],
) -> Trained: ...
@overload
def train(**settings: Any) -> Trained: ...
@document_settings(SETTINGS)
def train(*, out: StrPath | None = None, callback: MetricsCallback | None = None, **settings: Any) -> Trained:
    """Train one model, or resume its training, and write its results and report.

    `model`, `task` and `optimizer` may be Python objects or functions that return them, and `data` may be arrays. A
    setting that is None takes its default.

    Args:
        out: The output directory. Default: a directory under `runs/` whose name is a hash of the settings.
        callback: A function that receives a dict with `run`, `settings`, `step` and `metrics` for each evaluation.
        **settings: Options of the model or the task, such as `forget_bias=3`.

    Returns:
        The trained model, with the weights that scored best on validation data.

    Raises:
        InputError: If a setting is invalid, the run fails or does not fit in memory, or `out` holds a run with
            other settings.

    Examples:
        >>> import rnnlab as rl
        >>> trained = rl.train(model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False)
        >>> trained.result["steps"]
        10
    """
    experiment = plan_single_run(settings)
    directory = choose_directory(experiment, out)
    run_experiment(experiment, directory, callback=callback)
    run_directory = directory.get_run_directory(experiment.runs[0].id)
    return load(run_directory, model=settings.get("model"), task=settings.get("task"))


@overload
def sweep(
    file: StrPath | None = None,
    *,
    out: StrPath | None = None,
    scheduler: "DaskScheduler | None" = None,
    callback: MetricsCallback | None = None,
    **settings: Unpack[SweepKeywords],
) -> pd.DataFrame: ...
@overload
def sweep(file: StrPath | None = None, **settings: Any) -> pd.DataFrame: ...
@document_settings({**SETTINGS, **SEARCH_SETTINGS})
def sweep(
    file: StrPath | None = None,
    *,
    out: StrPath | None = None,
    scheduler: "DaskScheduler | None" = None,
    callback: MetricsCallback | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Train every combination of settings in a grid or a search, and write the results and report.

    A setting that is a list is an axis of the grid. One that is a dict, such as `{"log_uniform": [1e-4, 0.1]}`, is a
    distribution to sample. Runs that `out` already holds are not trained again.

    Args:
        file: A TOML file of settings. Keyword arguments override its keys.
        out: The output directory. Default: a directory under `runs/` whose name is a hash of the settings.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`. Default: train in this process.
        callback: A function that receives a dict with `run`, `settings`, `step` and `metrics` for each evaluation.
        **settings: Options of the models or the tasks, such as `forget_bias=[1, 3]`.

    Returns:
        One row for each run, with the columns of `results.csv`. `attrs["folder"]` is the output directory.

    Raises:
        InputError: If a setting is invalid, every run fails, or `out` holds a run that these settings do not
            include.

    Examples:
        >>> import rnnlab as rl
        >>> runs = rl.sweep(
        ...     model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False, lr=[0.01, 0.03]
        ... )
        >>> runs["lr"].tolist()
        [0.01, 0.03]
    """
    experiment = plan_sweep(file, settings)
    results = run_experiment(experiment, choose_directory(experiment, out), scheduler, callback)
    return results.attach_provenance(results.runs)


@overload
def compare(
    models: Models = DEFAULT_MODELS,
    *,
    widen: int = DEFAULT_WIDENING_COUNT,
    out: StrPath | None = None,
    scheduler: "DaskScheduler | None" = None,
    callback: MetricsCallback | None = None,
    **settings: Unpack[SweepKeywords],
) -> pd.DataFrame: ...
@overload
def compare(models: Models = DEFAULT_MODELS, **settings: Any) -> pd.DataFrame: ...
@document_settings(SETTINGS, exclude=("model",))
def compare(
    models: Models = DEFAULT_MODELS,
    *,
    widen: int = DEFAULT_WIDENING_COUNT,
    out: StrPath | None = None,
    scheduler: "DaskScheduler | None" = None,
    callback: MetricsCallback | None = None,
    lr: float | SweepValues | None = None,
    seeds: int | Sequence[int] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Train several models over seeds and learning rates, and summarize each at its best validation setting.

    Any setting may be a list or a distribution, as in `sweep`.

    Args:
        models: A list of models, or a dict of models by label. Each is a specification string, a model or a
            function that returns one.
        widen: The maximum number of learning rates to add for a model whose best rate is the lowest or highest tried.
        out: The output directory. Default: a directory under `runs/` whose name is a hash of the settings.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`. Default: train in this process.
        callback: A function that receives a dict with `run`, `settings`, `step` and `metrics` for each evaluation.
        lr: The learning rates to try. Default: three that the task sets.
        seeds: The number of seeds for each model and learning rate, or a list of seeds. Default: 3, and 2 for text.
        **settings: Options of the models or the task, and the search settings of `sweep`.

    Returns:
        One row for each model and condition, with `lr`, `solved`, `runs`, `updates_to_solve`, the median losses and
        `run_ids`. `attrs["folder"]` is the output directory.

    Raises:
        InputError: If a setting is invalid, every run fails, or `out` holds a run that these settings do not
            include.

    Examples:
        >>> import rnnlab as rl
        >>> best = rl.compare(
        ...     ["gru"], task="adding", length=6, hidden=4, batch=8, steps=10, probe=False, lr=0.01, seeds=2
        ... )
        >>> best[["model", "runs"]].values.tolist()
        [['gru', 2]]
    """
    sweep_settings = {"model": models, "lr": lr, "seeds": seeds, **settings}
    experiment = plan_comparison(sweep_settings, widen)
    results = run_experiment(experiment, choose_directory(experiment, out), scheduler, callback)
    return results.attach_provenance(results.best_settings)


@overload
def horizon(
    models: Models = DEFAULT_MODELS,
    *,
    max_length: int = DEFAULT_MAX_LENGTH,
    out: StrPath | None = None,
    scheduler: "DaskScheduler | None" = None,
    callback: MetricsCallback | None = None,
    **settings: Unpack[SweepKeywords],
) -> pd.DataFrame: ...
@overload
def horizon(models: Models = DEFAULT_MODELS, **settings: Any) -> pd.DataFrame: ...
@document_settings(SETTINGS, exclude=("model",))
def horizon(
    models: Models = DEFAULT_MODELS,
    *,
    length: int | SweepValues | None = DEFAULT_INITIAL_LENGTH,
    max_length: int = DEFAULT_MAX_LENGTH,
    out: StrPath | None = None,
    scheduler: "DaskScheduler | None" = None,
    callback: MetricsCallback | None = None,
    lr: float | SweepValues | None = None,
    seeds: int | Sequence[int] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Find the longest sequence length that each model learns within `steps` updates.

    A length is learned if more than half of the seeds solve the validation data at the best learning rate. The length
    doubles until it is not learned, and the boundary is then bisected to within 25%.

    Args:
        models: A list of models, or a dict of models by label, as in `compare`.
        length: The first sequence length to try.
        max_length: The longest sequence length to try.
        out: The output directory. Default: a directory under `runs/` whose name is a hash of the settings.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`. Default: train in this process.
        callback: A function that receives a dict with `run`, `settings`, `step` and `metrics` for each evaluation.
        lr: The learning rates to try. Default: three that the task sets.
        seeds: The number of seeds for each model, length and learning rate, or a list of seeds. Default: 3.
        **settings: Options of the models or the task.

    Returns:
        One row for each model, with `horizon` (the longest length learned), `not_learned` (the shortest longer
        length that was not) and `reach` (the lag at which the untrained gradient norm has fallen 1,000-fold).
        `attrs["folder"]` is the output directory.

    Raises:
        InputError: If a setting is invalid, the task has no length or no success threshold, every run fails, or
            `out` holds a run that these settings do not include.

    Examples:
        >>> import rnnlab as rl
        >>> settings = {"task": "adding", "hidden": 4, "batch": 8, "steps": 10, "probe": False}
        >>> horizons = rl.horizon(["gru"], length=6, max_length=6, lr=0.01, seeds=1, **settings)
        >>> horizons[["model", "not_learned"]].values.tolist()
        [['gru', 6]]
    """
    sweep_settings = {"model": models, "length": length, "lr": lr, "seeds": seeds, **settings}
    experiment = plan_horizon_search(sweep_settings, max_length)
    results = run_experiment(experiment, choose_directory(experiment, out), scheduler, callback)
    return results.attach_provenance(build_horizon_table(results))
