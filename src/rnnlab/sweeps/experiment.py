"""An experiment: the runs of one command, all validated before any of them starts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.constants import CommandName
from rnnlab.storage.experiment_directory import Origins
from rnnlab.storage.manifest import Manifest
from rnnlab.sweeps.distributions import Distribution
from rnnlab.sweeps.scheduler import RunScheduler
from rnnlab.sweeps.search_space import Point, SearchSpace
from rnnlab.training import Run, RunResolver, memory
from rnnlab.training.identity import compute_digest
from rnnlab.utils.errors import InputError

DEFAULT_OUTPUT_ROOT = Path("runs")
# Together with the task's options, these define the learning problem and so are never tuned.
TASK_SETTING_NAMES = ("task", "length", "data", "target")


@dataclass(frozen=True)
class ResourceEstimate:
    """The resource requirements of an experiment. `bytes_per_run` is the memory of its largest run."""

    run_count: int
    compilation_count: int
    bytes_per_run: int


class Experiment:
    """A grid search with random samples at each grid point. Subclasses derive further runs from results.

    Attributes:
        command: The command's name, as stored in the manifest.
        search_space: The settings to train with.
        runs: The distinct runs that are known before training.
    """

    def __init__(
        self, search_space: SearchSpace, command: CommandName = "sweep", resolver: RunResolver | None = None
    ) -> None:
        """Resolve the initial runs, and raise `InputError` for an invalid or unused setting."""
        self.command = command
        self._resolver = resolver or RunResolver()
        first_point = next(search_space.iterate_grid_points())
        distributions = {
            name: self._validate_distribution(first_point, name, distribution)
            for name, distribution in search_space.distributions.items()
        }
        self.search_space = replace(search_space, distributions=distributions)

        requested_runs = self.resolve_runs(self._iterate_initial_points())
        runs_by_id = {run.id: run for run in requested_runs}
        self.runs = list(runs_by_id.values())
        self._model_aliases = {}
        for run in requested_runs:
            retained_label = runs_by_id[run.id].labels.model
            if run.labels.model != retained_label:
                self._model_aliases[run.labels.model] = retained_label
        self._resolver.reject_unused_keys(search_space.setting_names)

    @property
    def planned_run_count(self) -> int:
        """The number of runs, excluding those that a comparison or a horizon search adds later."""
        return len(self.runs)

    def resolve_runs(self, points: Iterable[Point]) -> list[Run]:
        """Resolve each point to a run."""
        runs = [self._resolver.resolve_point(point) for point in points]
        search_space = self.search_space
        if "steps" in search_space.distributions or len(search_space.grid.get("steps", ())) > 1:
            # A run id normally excludes `steps`, so that a larger value resumes the same run.
            return [run.include_steps_in_id() for run in runs]
        return runs

    def reuse_existing_runs(self, directory: ExperimentDirectory) -> None:
        """Keep the ids of the runs that were saved before `steps` became a swept setting."""
        for index, run in enumerate(self.runs):
            if run.id_includes_steps:
                unswept_run = run.exclude_steps_from_id()
                record = directory.find_record(unswept_run.id)
                if record and record.settings["max_steps"] == run.config.steps:
                    self.runs[index] = unswept_run

    def get_origins(self) -> Origins:
        """Return the identity of each requested run, by id."""
        return {run.id: run.identity for run in self.runs}

    def build_manifest(self) -> Manifest:
        """Build the manifest that describes this experiment."""
        condition_names = {*TASK_SETTING_NAMES, *self.search_space.condition_names}
        for run in self.runs:
            condition_names.update(run.task_spec.options)
        return Manifest(
            command=self.command,
            model_labels=list(dict.fromkeys(run.labels.model for run in self.runs)),
            model_aliases=self._model_aliases,
            setting_names=self.search_space.setting_names,
            condition_names=sorted(condition_names),
        )

    def get_default_directory(self) -> Path:
        """Return a path derived from the settings, so that the same command resumes and no other collides."""
        task_name = self.runs[0].task_spec.name.rpartition(":")[2]
        digest = compute_digest(sorted(self.get_origins()))
        return DEFAULT_OUTPUT_ROOT / f"{self.command}-{task_name}-{digest[:6]}"

    def schedule_runs(self, scheduler: RunScheduler) -> None:
        """Train every run of the experiment to completion."""
        scheduler.train_runs(self.runs)

    def estimate_resources(self) -> ResourceEstimate:
        """Estimate the run count, compilation count and memory without compiling or training."""
        runs_by_compilation = {run.compilation_key: run for run in self.runs if not run.failure}
        run_bytes = [memory.estimate_run_memory(run).total_bytes for run in runs_by_compilation.values()]
        return ResourceEstimate(self.planned_run_count, len(runs_by_compilation), max(run_bytes, default=0))

    def _iterate_initial_points(self) -> Iterator[Point]:
        search_space = self.search_space
        samples = [search_space.sample_point(trial_index) for trial_index in range(search_space.trial_count)]
        for grid_point in search_space.iterate_grid_points():
            for sample in samples:
                yield from search_space.expand_seeds(grid_point | sample)

    def _resolve_learning_rates(self, point: Point, learning_rates: Sequence[float]) -> list[Run]:
        """Resolve `point` for each learning rate and seed, with the seed varying fastest."""
        points = []
        for learning_rate in learning_rates:
            points += self.search_space.expand_seeds(point | {"lr": learning_rate})
        return self.resolve_runs(points)

    def _validate_distribution(self, point: Point, name: str, distribution: Distribution) -> Distribution:
        """Validate the bounds or choices, and set `is_integer` if the setting rejects a fractional value."""
        for value in distribution.values:
            self._resolver.resolve_point({**point, name: value})
        if distribution.kind == "choice":
            return distribution
        low, high = distribution.values
        try:
            self._resolver.resolve_point({**point, name: low + min(0.5, (high - low) / 2)})
        except InputError:
            return replace(distribution, is_integer=True)
        return distribution
