"""Choice of a hidden size from a parameter budget, so that models of equal size can be compared."""

import bisect
import functools
import math

from rnnlab.config.validation import MAX_HIDDEN_SIZE
from rnnlab.models.predictor import Predictor
from rnnlab.models.specification import ModelSpec
from rnnlab.tasks import Task
from rnnlab.utils.errors import InputError

# A model may reject a smaller hidden size, as a clockwork RNN with more modules than units does.
MIN_ALWAYS_VALID_HIDDEN_SIZE = 64
MAX_BUDGET_RATIO = 2  # between the parameter count and the budget, in either direction


def find_hidden_size(model_spec: ModelSpec, task: Task, budget: int) -> int:
    """Return the hidden size whose parameter count, including the readout, is nearest to `budget`.

    Raises:
        InputError: The nearest count differs from `budget` by more than a factor of `MAX_BUDGET_RATIO`.
    """

    @functools.cache
    def count_params(hidden_size: int) -> int:
        """Return the parameter count, or 0 if `hidden_size` is too small for this model."""
        try:
            predictor = Predictor.for_task(
                model_spec.replace_options({"hidden": hidden_size}).build_model(), task
            )
        except InputError:
            if hidden_size >= MIN_ALWAYS_VALID_HIDDEN_SIZE:
                raise
            return 0
        return predictor.count_params(predictor.infer_param_shapes())

    # The count is usually quadratic in the hidden size, which gives a short range to search.
    upper_bound = min(MAX_HIDDEN_SIZE, max(MIN_ALWAYS_VALID_HIDDEN_SIZE, 2 * math.isqrt(budget)))
    if count_params(upper_bound) < budget:
        upper_bound = MAX_HIDDEN_SIZE
    size_above = 1 + bisect.bisect_left(range(1, upper_bound), budget, key=count_params)
    candidates = [size for size in (size_above - 1, size_above) if size > 0 and count_params(size) > 0]
    hidden_size = min(candidates, key=lambda size: abs(count_params(size) - budget))
    param_count = count_params(hidden_size)
    if not budget / MAX_BUDGET_RATIO <= param_count <= budget * MAX_BUDGET_RATIO:
        raise InputError(
            f"{model_spec.name} cannot match params ({budget:,}) within a factor of {MAX_BUDGET_RATIO} on this "
            f"task: the nearest parameter count is {param_count:,}."
        )
    return hidden_size
