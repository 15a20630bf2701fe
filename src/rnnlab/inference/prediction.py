"""Prediction on new data in the task's format, as a table in the units and labels of that data."""

import pandas as pd

from rnnlab.inference.runner import PredictorRunner
from rnnlab.models.predictor import Predictor
from rnnlab.tasks import Task
from rnnlab.tasks.datasets.registry import get_codec
from rnnlab.utils.pytrees import PyTree


def predict_table(predictor: Predictor, params: PyTree, task: Task, data: object) -> pd.DataFrame:
    """Return one row per prediction on `data`, as documented in `Trained.predict`."""
    columns = get_codec(task).predict(PredictorRunner(predictor, params), data)
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})
