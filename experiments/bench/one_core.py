"""One training run, with every framework pinned to one core."""

from experiments.bench._framework_comparison import SpeedupTarget, print_framework_comparison
from experiments.bench._workload import Workload

CORE_COUNT = 1
WORKLOADS = [
    Workload("lstm", 8, batch_size=16),
    *(Workload("lstm", hidden_size) for hidden_size in (16, 32, 64, 128)),
    Workload("gru", 8, batch_size=16),
    *(Workload("gru", hidden_size) for hidden_size in (16, 32, 64, 128)),
    Workload("lstm", 46),
    Workload("gru", 100),
    Workload("lstm", 32, batch_size=1),
    Workload("gru", 46, batch_size=7),
    Workload("lstm", 64, batch_size=128),
    Workload("lstm", 128, sequence_length=50, vocabulary_size=65, has_time_step_targets=True),
    Workload("gru", 46, sequence_length=50, vocabulary_size=88, has_time_step_targets=True),
    Workload("lstm", 64, sequence_length=20),
    Workload("lstm", 32, sequence_length=5000),
]


def select_target(workload: Workload) -> SpeedupTarget:
    if workload.hidden_size <= 16:
        return SpeedupTarget(3)
    return SpeedupTarget(2, accepts_roofline=True)


def main() -> None:
    print_framework_comparison(
        "One run on one core", {workload: select_target(workload) for workload in WORKLOADS}
    )
