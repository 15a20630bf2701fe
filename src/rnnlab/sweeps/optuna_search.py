"""Adaptive search with Optuna, which proposes settings from earlier results and prunes high-loss runs.

Trials run in rounds of a fixed size and are compared at fixed update counts, so a search is a deterministic
function of its seed and its runs' results. Restarting it replays it from the saved runs; no study is stored.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnlab.storage.constants import CommandName
from rnnlab.storage.experiment_directory import Origins
from rnnlab.storage.json_documents import JsonObject
from rnnlab.sweeps.distributions import Distribution
from rnnlab.sweeps.experiment import Experiment
from rnnlab.sweeps.scheduler import RunScheduler
from rnnlab.sweeps.search_space import Point, SearchSpace
from rnnlab.training import Run
from rnnlab.training.identity import compute_digest
from rnnlab.training.result import RunStatus, StopReason
from rnnlab.utils.errors import InputError

if TYPE_CHECKING:
    import optuna

TRIALS_PER_ROUND = 4  # For each study.
PRUNING_FRACTIONS = (1 / 8, 1 / 4, 1 / 2)  # The fractions of `steps` at which a trial may be pruned.
SEARCH_IDENTITY_KEY = "search"  # Part of a study's id.


@dataclass(eq=False)
class _ActiveTrial:
    study: "optuna.Study"
    trial: "optuna.Trial"
    runs: list[Run]


class OptunaSearch(Experiment):
    """One study for each grid point, so that every model is tuned independently.

    `runs` holds one placeholder for each study. Placeholders are validated and identify the studies, but are not
    trained.
    """

    def __init__(self, search_space: SearchSpace, command: CommandName = "sweep") -> None:
        """Plan the search, and raise `InputError` if Optuna is not installed."""
        try:
            import optuna  # noqa: F401
        except ImportError:
            raise InputError(
                'search = "optuna" requires Optuna: install rnnlab with the `search` extra.'
            ) from None
        super().__init__(search_space, command)

    @property
    def planned_run_count(self) -> int:
        """The number of runs over all studies, trials and seeds."""
        return len(self.runs) * self.search_space.trial_count * len(self.search_space.seeds)

    def get_origins(self) -> Origins:
        """Return the identity of each study, by id."""
        identities = [self._build_study_identity(run) for run in self.runs]
        return {compute_digest(identity): identity for identity in identities}

    def schedule_runs(self, scheduler: RunScheduler) -> None:
        """Train the trials of all studies, one round at a time."""
        search_space = self.search_space
        grid_points = {}
        for grid_point in search_space.iterate_grid_points():
            (placeholder_run,) = self.resolve_runs([self._make_placeholder_point(grid_point)])
            grid_points[compute_digest(self._build_study_identity(placeholder_run))] = grid_point
        studies = {study_id: _create_study(search_space.search_seed) for study_id in grid_points}

        for completed_trial_count in range(0, search_space.trial_count, TRIALS_PER_ROUND):
            round_size = min(TRIALS_PER_ROUND, search_space.trial_count - completed_trial_count)
            trials = []
            origin_ids: dict[str, str] = {}
            for study_id, study in studies.items():
                study_trials = [self._start_trial(study, grid_points[study_id]) for _ in range(round_size)]
                origin_ids |= {run.id: study_id for run in _collect_runs(study_trials)}
                trials += study_trials
            _train_round(scheduler, trials, origin_ids)

    def _iterate_initial_points(self) -> Iterator[Point]:
        return map(self._make_placeholder_point, self.search_space.iterate_grid_points())

    def _make_placeholder_point(self, grid_point: Point) -> Point:
        distributions = self.search_space.distributions
        return grid_point | {name: distribution.values[0] for name, distribution in distributions.items()}

    def _build_study_identity(self, placeholder_run: Run) -> JsonObject:
        search_space = self.search_space
        identity = dict(placeholder_run.identity)
        for name, distribution in search_space.distributions.items():
            identity[name] = f"{distribution.kind} {list(distribution.values)}"
        identity[SEARCH_IDENTITY_KEY] = [
            search_space.search_seed,
            search_space.seeds,
            placeholder_run.config.steps,
        ]
        return identity

    def _start_trial(self, study: "optuna.Study", grid_point: Point) -> _ActiveTrial:
        trial = study.ask()
        point = dict(grid_point)
        for name, distribution in self.search_space.distributions.items():
            point[name] = _suggest_value(trial, name, distribution)
        return _ActiveTrial(study, trial, self.resolve_runs(self.search_space.expand_seeds(point)))


def _create_study(seed: int) -> "optuna.Study":
    import optuna

    # Optuna logs the creation of each study.
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=2 * TRIALS_PER_ROUND, constant_liar=True
        )
        pruner = optuna.pruners.MedianPruner(n_startup_trials=TRIALS_PER_ROUND)
        return optuna.create_study(sampler=sampler, pruner=pruner)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _suggest_value(trial: "optuna.Trial", name: str, distribution: Distribution) -> Any:
    if distribution.kind == "choice":
        return distribution.values[trial.suggest_categorical(name, range(len(distribution.values)))]
    low, high = distribution.values
    is_logarithmic = distribution.kind == "log_uniform"
    if distribution.is_integer:
        return trial.suggest_int(name, int(low), int(high), log=is_logarithmic)
    return distribution.round_value(trial.suggest_float(name, low, high, log=is_logarithmic))


def _train_round(scheduler: RunScheduler, trials: list[_ActiveTrial], origin_ids: Mapping[str, str]) -> None:
    """Train `trials` to completion, pruning some at each of `PRUNING_FRACTIONS`."""
    from optuna.trial import TrialState

    for report_index, update_fraction in enumerate(PRUNING_FRACTIONS):
        scheduler.train_runs(_collect_runs(trials), origin_ids, pause_fraction=update_fraction)
        for active_trial in trials:
            active_trial.trial.report(
                _compute_objective(scheduler, active_trial.runs, update_fraction), report_index
            )
        pruned_trials = [active_trial for active_trial in trials if active_trial.trial.should_prune()]
        trials = [active_trial for active_trial in trials if active_trial not in pruned_trials]
        # Two trials may have sampled the same settings, and so share their runs.
        continuing_run_ids = {run.id for run in _collect_runs(trials)}
        pruned_runs = [run for run in _collect_runs(pruned_trials) if run.id not in continuing_run_ids]
        scheduler.train_runs(pruned_runs, origin_ids, stop_reason=StopReason.PRUNED)
        for active_trial in pruned_trials:
            active_trial.study.tell(active_trial.trial, state=TrialState.PRUNED)
    scheduler.train_runs(_collect_runs(trials), origin_ids)
    for active_trial in trials:
        active_trial.study.tell(
            active_trial.trial, _compute_objective(scheduler, active_trial.runs, update_fraction=1)
        )


def _collect_runs(trials: Iterable[_ActiveTrial]) -> list[Run]:
    return [run for active_trial in trials for run in active_trial.runs]


def _compute_objective(scheduler: RunScheduler, runs: list[Run], update_fraction: float) -> float:
    """Return the median over seeds of the lowest validation loss within `update_fraction` of the steps."""
    return float(np.median([_find_min_validation_loss(scheduler, run, update_fraction) for run in runs]))


def _find_min_validation_loss(scheduler: RunScheduler, run: Run, update_fraction: float) -> float:
    """Return the lowest loss after training began, or infinity if the run has failed or diverged by then."""
    record = scheduler.directory.find_record(run.id)
    status = record.status if record else None
    if status is RunStatus.FAILED:
        return math.inf
    curve = scheduler.get_validation_curve(run)
    last_index = np.searchsorted(curve.steps, update_fraction * run.config.steps)
    if status is RunStatus.DIVERGED:
        # A run diverges after its last evaluation, or at it. The latter counts only for the final objective.
        divergence_index = len(curve.steps) - 1 if update_fraction == 1 else len(curve.steps)
        if last_index >= divergence_index:
            return math.inf
    return float(np.nan_to_num(curve.losses[1 : last_index + 1], nan=math.inf, posinf=math.inf).min())
