"""The workload in rnnlab, through the trainer that `rnnlab train` and `rnnlab sweep` use."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import numpy as np

import rnnlab as rl
from experiments.bench._timing import Benchmark
from experiments.bench._workload import LEARNING_RATE, MAX_GRADIENT_NORM, Workload
from rnnlab.config.settings import EngineName
from rnnlab.training import Run, resolve_run
from rnnlab.training.trainer import get_trainer
from rnnlab.utils.system import count_available_cores


def get_equivalent_model_spec(model: str) -> str:
    """Return the specification of the variant of `model` that flax and torch compute."""
    return "gru:reset=after" if model == "gru" else model


def resolve_workload_run(workload: Workload, engine: EngineName = "auto") -> Run:
    task = rl.Task(
        lambda key, batch_size: rl.Batch(*workload.sample_batch(key, batch_size)),
        rl.heads.categorical(workload.vocabulary_size),
        baseline=math.log(workload.vocabulary_size),
        target_at="steps" if workload.has_time_step_targets else "end",
        symbols=workload.vocabulary_size,
    )
    run = resolve_run(
        model=get_equivalent_model_spec(workload.model),
        task=task,
        hidden=workload.hidden_size,
        batch=workload.batch_size,
        lr=LEARNING_RATE,
        clip=MAX_GRADIENT_NORM,
    )
    return replace(run, config=replace(run.config, engine=engine))


def build_rnnlab_benchmark(workload: Workload, engine: EngineName = "auto", run_count: int = 1) -> Benchmark:
    """Build a benchmark whose iteration is one update of all `run_count` runs, with one thread per core."""
    run = resolve_workload_run(workload, engine)
    trainer = get_trainer(run)
    hyperparameters_by_run = [
        jax.device_put(run.hyperparameters.replace(seed=np.int32(seed))) for seed in range(run_count)
    ]
    initial_states = trainer.init_states(hyperparameters_by_run)

    def train_run(run_index: int, update_count: int) -> None:
        (state,) = trainer.advance_states(
            [hyperparameters_by_run[run_index]], [initial_states[run_index]], [update_count]
        )
        if state.step != update_count:
            raise RuntimeError(f"The timing of {workload} is invalid: it diverged at update {state.step}.")

    if run_count == 1:
        return lambda update_count: train_run(0, update_count)
    thread_pool = ThreadPoolExecutor(count_available_cores())
    return lambda update_count: list(thread_pool.map(train_run, range(run_count), [update_count] * run_count))
