"""The conformance table of the synthetic tasks. A new task adds a row to `TASK_CASES`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import rnnlab as rl
from tests.tasks.helpers import load_split
from tests.tasks.synthetic import predictors


class TaskCase(NamedTuple):
    task_name: str
    options: dict
    solver: Callable
    baseline_predictor: Callable = predictors.predict_constant


TASK_CASES = {
    "temporal_order": TaskCase("temporal_order", {"length": 30}, predictors.solve_temporal_order),
    "temporal_order_3": TaskCase(
        "temporal_order", {"length": 37, "cues": 3}, predictors.solve_temporal_order
    ),
    "adding": TaskCase("adding", {"length": 11}, predictors.solve_adding),
    "adding_1997": TaskCase("adding", {"length": 20, "form": 1997}, predictors.solve_adding_1997),
    "multiplication": TaskCase("multiplication", {"length": 30}, predictors.solve_multiplication),
    "copy": TaskCase("copy", {"length": 5}, predictors.solve_copy, predictors.predict_memoryless_copy),
    "variable_copy": TaskCase(
        "variable_copy", {"length": 7, "items": 3}, predictors.solve_copy, predictors.predict_memoryless_copy
    ),
    "latch": TaskCase("latch", {"length": 9, "cues": 3}, predictors.solve_latch),
    "parity": TaskCase("parity", {"length": 12}, predictors.solve_parity),
    "reber": TaskCase("reber", {}, predictors.solve_reber, predictors.predict_bigram),
    "anbn": TaskCase("anbn", {"length": 20}, predictors.solve_counting, predictors.predict_bigram),
    "anbncn": TaskCase("anbncn", {"length": 11}, predictors.solve_counting, predictors.predict_bigram),
}


@functools.cache
def build_case_task(case_name):
    case = TASK_CASES[case_name]
    return rl.tasks.TASKS[case.task_name](**case.options)


@functools.cache
def load_test_batches(case_name):
    return load_split(build_case_task(case_name), "test")
