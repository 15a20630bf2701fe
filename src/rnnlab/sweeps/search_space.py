"""The search space of a sweep: a grid, distributions to sample at each grid point, and seeds."""

import itertools
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnnlab.config.settings import MAX_RUN_COUNT, SEARCH_SETTINGS, SearchConfig, SearchMethod
from rnnlab.config.validation import convert_value
from rnnlab.sweeps.distributions import Distribution
from rnnlab.training.components import LabeledValue
from rnnlab.utils.errors import InputError, make_unknown_name_error

# One value for each of some settings and options, by name. `RunResolver` validates the values.
Point = dict[str, Any]

# The search settings that apply only when some setting is a distribution.
SAMPLING_SETTING_NAMES = ("trials", "search", "search_seed")


@dataclass(frozen=True)
class SearchSpace:
    """The parsed keys of a sweep.

    Attributes:
        grid: The values of each setting. A setting that is not swept has one value.
        distributions: The distribution of each sampled setting.
        seeds: The seeds with which every point is trained.
        trial_count: The number of samples at each grid point.
        search_method: The sampling method, "random" or "optuna".
        search_seed: The seed of the sampler.
        condition_names: The settings named by the `by` key, which are reported separately instead of being tuned.
    """

    grid: dict[str, list[Any]]
    distributions: dict[str, Distribution]
    seeds: list[int]
    trial_count: int
    search_method: SearchMethod
    search_seed: int
    condition_names: tuple[str, ...]

    @classmethod
    def parse(cls, settings: Mapping[str, object]) -> Self:
        """Parse the keys of a sweep file or the keywords of `rnnlab.sweep`. None means unset."""
        run_settings = _normalize_settings(settings)
        search_options = {}
        for name in SAMPLING_SETTING_NAMES:
            if name in run_settings:
                search_options[name] = _pop_search_setting(run_settings, name)
        condition_names = _pop_condition_names(run_settings)
        seeds = _pop_seeds(run_settings)

        grid: dict[str, list[Any]] = {}
        distributions = {}
        for name, value in run_settings.items():
            if name in ("model", "task") and isinstance(value, Mapping) and "choice" not in value:
                grid[name] = [LabeledValue(str(label), component) for label, component in value.items()]
            elif isinstance(value, Mapping) and name != "data":
                distributions[name] = Distribution.parse(name, value)
            else:
                grid[name] = value if _is_grid_axis(name, value) else [value]

        if distributions and "trials" not in search_options:
            raise InputError(f"trials is required because {next(iter(distributions))} is a distribution.")
        if search_options and not distributions:
            name, value = next(iter(search_options.items()))
            raise InputError(
                f"{name} requires a setting with a distribution, such as lr = {{log_uniform = [1e-4, 0.1]}}, "
                f"got {name}={value!r} and no distribution."
            )
        search_config = SearchConfig(**search_options)
        search_space = cls(
            grid,
            distributions,
            seeds,
            trial_count=search_config.trials,
            search_method=search_config.search,
            search_seed=search_config.search_seed,
            condition_names=condition_names,
        )
        search_space._validate_run_count()
        return search_space

    @property
    def setting_names(self) -> list[str]:
        """The names of the grid's settings, followed by those of the sampled settings."""
        return [*self.grid, *self.distributions]

    def iterate_grid_points(self) -> Iterator[Point]:
        """Yield the Cartesian product of the grid's values."""
        for values in itertools.product(*self.grid.values()):
            yield dict(zip(self.grid, values, strict=True))

    def sample_point(self, trial_index: int) -> Point:
        """Sample every distribution. Each value has its own generator, so added trials change no earlier one."""
        point = {}
        for name, distribution in self.distributions.items():
            generator = np.random.default_rng([self.search_seed, zlib.crc32(name.encode()), trial_index])
            point[name] = distribution.sample_value(generator)
        return point

    def expand_seeds(self, point: Point) -> list[Point]:
        """Return a copy of `point` for each seed."""
        return [{**point, "seed": seed} for seed in self.seeds]

    def _validate_run_count(self) -> None:
        axis_sizes = {name: len(values) for name, values in self.grid.items()}
        axis_sizes |= {"seeds": len(self.seeds), "trials": self.trial_count}
        run_count = math.prod(axis_sizes.values())
        if run_count > MAX_RUN_COUNT:
            factors = " × ".join(f"{size:,} {name}" for name, size in axis_sizes.items() if size > 1)
            raise InputError(
                f"This sweep has {run_count:,} runs ({factors}); the limit is {MAX_RUN_COUNT:,}."
            )


def _normalize_settings(settings: Mapping[str, object]) -> dict[str, Any]:
    """Normalize the spelling of names, drop unset values, and convert sequences of values to lists."""
    normalized_settings = {
        name.lower().replace("-", "_"): value for name, value in settings.items() if value is not None
    }
    for name, value in normalized_settings.items():
        value = _convert_sequence_to_list(name, value)
        if isinstance(value, list) and not value:
            raise InputError(f"{name} is an empty list; it must have at least one value.")
        normalized_settings[name] = value
    return normalized_settings


def _convert_sequence_to_list(name: str, value: object) -> object:
    if name == "data":
        return value
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, range):
        # One value over the limit is enough to reject a huge range without materializing it.
        return list(value[: MAX_RUN_COUNT + 1])
    if isinstance(value, tuple) and name != "test_lengths" and not isinstance(value, LabeledValue):
        return list(value)
    return value


def _is_grid_axis(name: str, value: object) -> bool:
    """Return whether `value` lists alternatives. `test_lengths` and in-memory data are single values."""
    if not isinstance(value, list):
        return False
    if name == "data":
        return all(isinstance(item, str | os.PathLike) for item in value)
    return name != "test_lengths"


def _pop_search_setting(settings: dict[str, Any], name: str) -> Any:
    """Remove a search setting from `settings`, and return its validated value or its default."""
    declaration = SEARCH_SETTINGS[name]
    return convert_value(name, settings.pop(name, declaration.default), declaration.annotation)


def _pop_condition_names(settings: dict[str, Any]) -> tuple[str, ...]:
    condition_names = _pop_search_setting(settings, "by")
    for condition_name in condition_names:
        if condition_name not in settings or isinstance(settings[condition_name], Mapping):
            axis_names = [name for name, value in settings.items() if _is_grid_axis(name, value)]
            raise make_unknown_name_error("grid setting in by", condition_name, axis_names)
    return condition_names


def _pop_seeds(settings: dict[str, Any]) -> list[int]:
    if "seed" in settings and "seeds" in settings:
        raise InputError(
            f"seed and seeds are mutually exclusive, got seed={settings['seed']!r} and "
            f"seeds={settings['seeds']!r}. seeds takes a count or a list of seeds."
        )
    if "seed" in settings:
        seed = settings.pop("seed")
        return seed if isinstance(seed, list) else [seed]
    if isinstance(settings.get("seeds"), list):
        return settings.pop("seeds")
    return list(range(_pop_search_setting(settings, "seeds")))
