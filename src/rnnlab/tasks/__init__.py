"""Learning problems: the `Task` contract, its validation, and the factories of the built-in tasks."""

from collections.abc import Callable

from rnnlab.tasks.batch import Batch as Batch
from rnnlab.tasks.datasets.arrays import arrays
from rnnlab.tasks.datasets.images import images
from rnnlab.tasks.datasets.music import music
from rnnlab.tasks.datasets.series import series
from rnnlab.tasks.datasets.text import text
from rnnlab.tasks.datasets.waveform import waveform
from rnnlab.tasks.synthetic.adding import adding, multiplication
from rnnlab.tasks.synthetic.copy import copy, variable_copy
from rnnlab.tasks.synthetic.counting import anbn, anbncn
from rnnlab.tasks.synthetic.latch import latch
from rnnlab.tasks.synthetic.parity import parity
from rnnlab.tasks.synthetic.reber import continual_reber, reber
from rnnlab.tasks.synthetic.temporal_order import temporal_order
from rnnlab.tasks.task import Score, Task as Task
from rnnlab.tasks.validation import check

__all__ = [
    "TASKS",
    "Score",
    "adding",
    "anbn",
    "anbncn",
    "arrays",
    "check",
    "continual_reber",
    "copy",
    "images",
    "latch",
    "multiplication",
    "music",
    "parity",
    "reber",
    "series",
    "temporal_order",
    "text",
    "variable_copy",
    "waveform",
]

# The keys are the names on the command line, and are part of run ids. `rnnlab list` prints them in this order.
TASKS: dict[str, Callable[..., Task]] = {
    "temporal_order": temporal_order,
    "adding": adding,
    "multiplication": multiplication,
    "copy": copy,
    "variable_copy": variable_copy,
    "latch": latch,
    "parity": parity,
    "reber": reber,
    "continual_reber": continual_reber,
    "anbn": anbn,
    "anbncn": anbncn,
    "waveform": waveform,
    "images": images,
    "text": text,
    "music": music,
    "series": series,
    "arrays": arrays,
}
