"""The workload in torch's `nn.LSTM` and `nn.GRU` with fused Adam, on one thread and on all cores."""

import functools
import importlib.util

from experiments.bench._timing import Benchmark
from experiments.bench._workload import LEARNING_RATE, MAX_GRADIENT_NORM, Workload
from rnnlab.utils.system import count_available_cores


def is_torch_installed() -> bool:
    return importlib.util.find_spec("torch") is not None


def build_torch_benchmarks(workload: Workload, run_count: int = 1) -> dict[str, Benchmark]:
    """Build the benchmark "torch N" for each thread count N, or none if torch is not installed."""
    if not is_torch_installed():
        return {}
    import torch

    torch.set_flush_denormal(True)  # as XLA does; set before torch starts its threads, which inherit the flag
    layer_class = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}[workload.model]
    layer = layer_class(workload.vocabulary_size, workload.hidden_size)
    readout = torch.nn.Linear(workload.hidden_size, workload.vocabulary_size)
    one_hot_vectors = torch.eye(workload.vocabulary_size)
    params = [*layer.parameters(), *readout.parameters()]
    optimizer = torch.optim.Adam(params, LEARNING_RATE, fused=True)

    def run_updates(thread_count: int, update_count: int) -> None:
        torch.set_num_threads(thread_count)
        for _ in range(update_count * run_count):
            tokens = torch.randint(workload.vocabulary_size, (workload.sequence_length, workload.batch_size))
            ys, _ = layer(one_hot_vectors[tokens])
            if workload.has_time_step_targets:
                features = ys.flatten(0, 1)
                targets = tokens.roll(1, 0).flatten()
            else:
                features = ys[-1]
                targets = tokens[0]
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(readout(features), targets).backward()
            torch.nn.utils.clip_grad_norm_(params, MAX_GRADIENT_NORM, foreach=True)
            optimizer.step()

    thread_counts = {1, count_available_cores()}
    return {f"torch {count}": functools.partial(run_updates, count) for count in thread_counts}
