"""The compiled functions that runs with one compilation key share, and the cache that holds them."""

import functools
import gc
import threading
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax import Array

from rnnlab import engines
from rnnlab.tasks.sources import Source
from rnnlab.training import train_step
from rnnlab.training.batched_call import BatchedFunction
from rnnlab.training.evaluation import Evaluator, RunWeights
from rnnlab.training.hyperparameters import Hyperparameters
from rnnlab.training.result import RunMetadata
from rnnlab.training.run import Run
from rnnlab.training.train_step import TrainState

# Each trainer holds about 1,000 memory mappings, and Linux allows a process 65,530 by default.
MAX_CACHED_TRAINERS = 20


class Trainer:
    """The compiled training and evaluation functions for all runs with the compilation key of `run`.

    Attributes:
        run: The run whose model, task and static settings are compiled.
        evaluator: The compiled evaluation functions.
        seconds_per_update: The most recent measurement, from which the training loop sizes its calls.
    """

    def __init__(self, run: Run, vmap_size: int) -> None:
        """Create the training functions for `vmap_size` runs at a time. Compilation is deferred."""
        self.run = run
        self.evaluator = Evaluator(run, vmap_size)
        self.seconds_per_update: float | None = None
        self._source = jax.device_put(run.task.source)
        self._engine_names: set[str] = set()
        self._is_compiled = False
        self._run_updates = BatchedFunction(self._trace_updates, vmap_size)
        self._init_state = BatchedFunction(
            functools.partial(train_step.init_train_state, run), vmap_size, fast_compile=True
        )

    @functools.cached_property
    def abstract_state(self) -> TrainState:
        """The shapes and dtypes of a run's state."""
        init_state = functools.partial(train_step.init_train_state, self.run)
        return jax.eval_shape(init_state, self.run.hyperparameters, self._source)

    @property
    def metadata(self) -> RunMetadata:
        """The parameter count, the device, and the engines that were selected during compilation."""
        device_kind = jax.local_devices()[0].device_kind
        return RunMetadata(self._param_count, device_kind, "+".join(sorted(self._engine_names)))

    def get_compile_functions(self) -> list[Callable[[], None]]:
        """Return functions that compile one executable each, slowest first. They may run concurrently."""
        return [self._compile_updates, self._compile_probe, self._compile_scoring, self._compile_init]

    def compile_executables(self) -> None:
        """Compile every executable now, so that the `seconds` of a run exclude compilation."""
        if self._is_compiled:
            return
        for compile_executable in self.get_compile_functions():
            compile_executable()
        self._is_compiled = True

    def init_states(self, hyperparameters_by_run: Sequence[Hyperparameters]) -> list[TrainState]:
        """Return the initial state of each run."""
        arguments_by_run = [(hyperparameters,) for hyperparameters in hyperparameters_by_run]
        return self._init_state(arguments_by_run, self._source)

    def advance_states(
        self,
        hyperparameters_by_run: Sequence[Hyperparameters],
        states: Sequence[TrainState],
        target_update_counts: Sequence[int],
    ) -> list[TrainState]:
        """Update each state until it reaches its entry of `target_update_counts` or diverges."""
        target_count_arrays = [np.int32(step) for step in target_update_counts]
        arguments_by_run = list(zip(hyperparameters_by_run, states, target_count_arrays, strict=True))
        return self._run_updates(arguments_by_run, self._source)

    def _trace_updates(
        self, hyperparameters: Hyperparameters, state: TrainState, target_update_count: Array, source: Source
    ) -> TrainState:
        with engines.noting_choices() as engine_names:
            state = train_step.run_updates(self.run, hyperparameters, state, target_update_count, source)
        self._engine_names.update(engine_names)
        return state

    @functools.cached_property
    def _param_count(self) -> int:
        return int(self.run.build_predictor().count_params(self.abstract_state.params))

    @property
    def _abstract_weights(self) -> RunWeights:
        return RunWeights(self.run.hyperparameters, self.abstract_state.params)

    def _compile_updates(self) -> None:
        run_arguments = (self.run.hyperparameters, self.abstract_state, np.int32(0))
        self._run_updates.get_executable(run_arguments, (self._source,))

    def _compile_probe(self) -> None:
        self.evaluator.compile_probe(self._abstract_weights)

    def _compile_scoring(self) -> None:
        self.evaluator.compile_scoring(self._abstract_weights)

    def _compile_init(self) -> None:
        self._init_state.get_executable((self.run.hyperparameters,), (self._source,))


_trainer_cache: dict[tuple[str, int], Trainer] = {}  # ordered from least to most recently used
_trainer_cache_lock = threading.Lock()


def get_trainer(run: Run, vmap_size: int = 1) -> Trainer:
    """Return the cached trainer for `run`, creating it if necessary.

    The cache uses `run.compilation_key` rather than object identity, so that runs which were pickled to
    another process share their executables too.
    """
    with _trainer_cache_lock:
        cache_key = (run.compilation_key, vmap_size)
        trainer = _trainer_cache.pop(cache_key, None)
        if trainer is None:
            trainer = Trainer(run, vmap_size)
        _trainer_cache[cache_key] = trainer
        if len(_trainer_cache) > MAX_CACHED_TRAINERS:
            # Garbage collection is slow, so evict half of the cache at once.
            for evicted_key in list(_trainer_cache)[: MAX_CACHED_TRAINERS // 2]:
                del _trainer_cache[evicted_key]
            gc.collect()
        return trainer
