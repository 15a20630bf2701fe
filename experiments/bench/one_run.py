"""One large training run, which rnnlab parallelizes over two cores by splitting its batch."""

from experiments.bench._framework_comparison import SpeedupTarget, print_framework_comparison
from experiments.bench._workload import Workload

TARGET = SpeedupTarget(2, accepts_roofline=True)
WORKLOADS = [
    *(Workload("lstm", hidden_size) for hidden_size in (64, 100, 128, 256)),
    Workload("lstm", 512, sequence_length=50),
    Workload("gru", 128),
    Workload("gru", 256, sequence_length=50, vocabulary_size=65, has_time_step_targets=True),
]


def main() -> None:
    print_framework_comparison("One run on two cores", dict.fromkeys(WORKLOADS, TARGET))
