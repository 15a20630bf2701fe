"""A script that compares sharded runs with single runs. It requires four JAX devices."""

import math

import jax
import numpy as np

from rnnlab.sweeps.executors import plan_run_batches
from rnnlab.training import resolve_run
from rnnlab.training.checkpoint import RunCheckpoint
from rnnlab.training.loop import TrainingJob, train_jobs
from rnnlab.training.trainer import get_trainer
from tests.small_configs import SMALL_RUN
from tests.training.helpers import get_valid_losses


def compare_sharded_with_single_runs():
    override_sets = [{"seed": seed} for seed in range(4)] + [{"lr": 1e30}, {"steps": 15}, {"chrono": 30}]
    jobs = [TrainingJob(resolve_run(**SMALL_RUN | overrides), RunCheckpoint()) for overrides in override_sets]
    vmap_size = plan_run_batches(jobs[0].run, len(jobs)).vmap_size
    assert vmap_size == 8

    sharded_checkpoints = train_jobs(jobs, math.inf, vmap_size)
    (executable,) = get_trainer(jobs[0].run, vmap_size)._run_updates._executables.values()
    assert len(jax.tree.leaves(executable.output_shardings)[0].device_set) == 4
    statuses = [checkpoint.result.status for checkpoint in sharded_checkpoints]
    assert statuses == ["done", "done", "done", "done", "diverged", "done", "done"]

    for job, sharded_checkpoint in zip(jobs, sharded_checkpoints, strict=True):
        (single_checkpoint,) = train_jobs([job], math.inf)
        assert sharded_checkpoint.result.update_count == single_checkpoint.result.update_count
        np.testing.assert_allclose(
            get_valid_losses(sharded_checkpoint), get_valid_losses(single_checkpoint), rtol=1e-4
        )
        sharded_test_loss = sharded_checkpoint.result.to_dict().get("test_loss", 0)
        single_test_loss = single_checkpoint.result.to_dict().get("test_loss", 0)
        np.testing.assert_allclose(sharded_test_loss, single_test_loss, rtol=1e-4)


if __name__ == "__main__":
    compare_sharded_with_single_runs()
