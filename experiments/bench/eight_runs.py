"""Eight seeds in one process. flax uses the faster of a loop and `vmap`, and torch uses a loop."""

from experiments.bench._framework_comparison import SpeedupTarget, print_framework_comparison
from experiments.bench._workload import Workload

TARGET = SpeedupTarget(3)
WORKLOADS = [
    Workload("lstm", 8, batch_size=16),
    Workload("gru", 16),
    Workload("lstm", 32),
    Workload("gru", 46),
    Workload("lstm", 64),
    Workload("lstm", 128),
]


def main() -> None:
    print_framework_comparison("Eight runs on two cores", dict.fromkeys(WORKLOADS, TARGET), run_count=8)
