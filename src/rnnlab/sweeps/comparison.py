"""The experiment of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.manifest import Manifest
from rnnlab.sweeps.experiment import Experiment
from rnnlab.sweeps.learning_rates import build_tuning_space, summarize_best_learning_rate
from rnnlab.sweeps.scheduler import RunScheduler
from rnnlab.training import Run, RunResolver


class Comparison(Experiment):
    """Models on a grid of learning rates, which is widened while a model's best rate is at its boundary."""

    def __init__(self, settings: Mapping[str, object], max_widening_count: int) -> None:
        """Plan a comparison that adds at most `max_widening_count` learning rates at each grid point."""
        resolver = RunResolver()
        super().__init__(build_tuning_space(settings, resolver), "compare", resolver)
        self.max_widening_count = max_widening_count

    def build_manifest(self) -> Manifest:
        """Build the manifest, including `max_widening_count`."""
        return replace(super().build_manifest(), max_widening_count=self.max_widening_count)

    def schedule_runs(self, scheduler: RunScheduler) -> None:
        """Train the initial grid, then the learning rates that widen it."""
        scheduler.train_runs(self.runs)
        grid = self.search_space.grid
        if "lr" not in grid or self.search_space.distributions:
            return
        points = list(replace(self.search_space, grid=grid | {"lr": [None]}).iterate_grid_points())
        runs_by_point = [self._resolve_learning_rates(point, grid["lr"]) for point in points]
        for _ in range(self.max_widening_count):
            origin_ids: dict[str, str] = {}
            for point, runs in zip(points, runs_by_point, strict=True):
                if learning_rate := _choose_next_learning_rate(scheduler.directory, runs):
                    added_runs = self._resolve_learning_rates(point, [learning_rate])
                    # The origin of an added run is the run with the same seed and the first learning rate.
                    origin_ids |= {run.id: origin.id for run, origin in zip(added_runs, runs, strict=False)}
                    runs.extend(added_runs)
            pending_runs = [run for runs in runs_by_point for run in runs if run.id in origin_ids]
            scheduler.train_runs(pending_runs, origin_ids)


def _choose_next_learning_rate(directory: ExperimentDirectory, runs: Sequence[Run]) -> float | None:
    """Extrapolate the grid geometrically beyond the best rate, or return None if that rate is interior."""
    learning_rates = sorted({run.config.lr for run in runs} - {0})
    summary = summarize_best_learning_rate(directory, runs)
    if len(learning_rates) < 2 or summary is None:
        return None
    # If every rate diverged, the tie goes to the first, which is the lowest.
    if summary["lr"] == learning_rates[0]:
        boundary_rate, adjacent_rate = learning_rates[:2]
    elif summary["lr"] == learning_rates[-1]:
        adjacent_rate, boundary_rate = learning_rates[-2:]
    else:
        return None
    return float(f"{boundary_rate * boundary_rate / adjacent_rate:.2g}")
