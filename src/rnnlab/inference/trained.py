"""`Trained`, the public interface of a trained model."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rnnlab.config.factory_spec import FactorySpec
from rnnlab.inference.generation import generate_sample
from rnnlab.inference.prediction import predict_table
from rnnlab.models.predictor import Predictor
from rnnlab.nn.network import Model
from rnnlab.storage.json_documents import JsonObject
from rnnlab.storage.run_record import RunRecord
from rnnlab.tasks import Task
from rnnlab.tasks.codec import Sample
from rnnlab.training.checkpoint import NamedArrays
from rnnlab.training.components import build_task
from rnnlab.training.identity import DATA_KEY
from rnnlab.training.result import RunStatus
from rnnlab.training.stored_names import RESULT_STATUS
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree

RUNNING_STATUS = "running"


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """A trained model: the parameters that scored best on validation data, with their predictor and task.

    `rnnlab.train` and `rnnlab.load` return one.

    Attributes:
        folder: The run directory.
        predictor: The model with its input embedding and its readout.
        params: The parameters of `predictor`. Those of `model` alone are `params["model"]`.
        task: The task. A data task has only its encoding, without the data; see `task_with_data`.
        history: Arrays with one row per evaluation, such as `step` and `valid_loss`.
        record: The content of run.json.

    Examples:
        >>> import rnnlab as rl
        >>> trained = rl.train(model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False)
        >>> trained.result["status"], trained.settings["hidden"], sorted(trained.params)
        ('done', 4, ['model', 'readout'])
    """

    folder: Path
    predictor: Predictor
    params: PyTree
    task: Task
    history: NamedArrays
    record: RunRecord
    _task_spec: FactorySpec

    def __repr__(self) -> str:
        """Return one line with the model, task, status, validation loss and run directory."""
        loss = self.record.validation_loss
        formatted_loss = "None" if loss is None else f"{loss:.4g}"
        return (
            f"Trained(model={self.settings['model']!r}, task={self.settings['task']!r}, "
            f"status='{self.result[RESULT_STATUS]}', valid_loss={formatted_loss}, folder={str(self.folder)!r})"
        )

    @property
    def model(self) -> Model:
        """The cell or network, without the embedding and the readout."""
        return self.predictor.model

    @property
    def settings(self) -> JsonObject:
        """The run's settings, and the options of its model and task, by column of results.csv."""
        return self.record.settings

    @property
    def result(self) -> JsonObject:
        """The run's status, losses and parameter count. An unfinished run is "running" and has no losses."""
        if not self.record.result:
            return {**self.record.metadata, RESULT_STATUS: RUNNING_STATUS}
        return {**self.record.metadata, **self.record.result}

    @property
    def data_path(self) -> str | None:
        """The absolute path of the training data, or None if the run has no data file."""
        return self.record.source_paths.get("data")

    @property
    def input_paths(self) -> list[Path]:
        """The run's data file, its source files and the files in its directory, which no output may replace."""
        return [*map(Path, self.record.source_paths.values()), *self.folder.iterdir()]

    def predict(self, data: object) -> pd.DataFrame:
        """Apply the model to new data.

        Text, music and series are predicted one step ahead from their true past.

        Args:
            data: For `text`, `music` and `series`, data as for training. For `images`, an array
                `[N, height, width]` or `[N, height, width, channels]`. For other tasks, inputs `[N, T, features]`
                or tokens `[N, T]`. Arrays may also be in a dict or an .npz file, as `inputs` and optionally
                `lengths`.

        Returns:
            One row per prediction, in the units and labels of the training data. The columns are `predicted`
            and, where they apply, `sequence`, `step`, `time`, `actual` and `probability`.

        Raises:
            InputError: If `data` does not match the training data's format or vocabulary, the run diverged, or
                the task is `waveform`.

        Examples:
            >>> import numpy as np
            >>> import rnnlab as rl
            >>> trained = rl.train(model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False)
            >>> table = trained.predict(np.zeros((3, 6, 2)))
            >>> len(table), list(table.columns)
            (3, ['sequence', 'predicted'])
        """
        self._reject_diverged_run()
        return predict_table(self.predictor, self.params, self.task, data)

    def generate(
        self, prompt: object = None, *, steps: int | None = None, temperature: float = 1.0, seed: int = 0
    ) -> Sample:
        """Sample a continuation of `prompt`, feeding each sampled step back as the next input.

        Args:
            prompt: For `text`, a string. For `music`, a list of frames, or a file whose first piece is used. For
                `series`, data as for training; by default, the end of the training data. For a custom task with
                `feedback`, inputs `[T, …]`. A `waveform` takes none. Only the last 10,000 steps are read.
            steps: The number of steps to sample, at most 1,000,000. The default is 500 for text, 64 for music,
                the length of a waveform, and otherwise 100.
            temperature: Below 1 sharpens the distribution and above 1 flattens it; 0 selects the mode.
            seed: The random seed.

        Returns:
            For `text`, a string, and for `music`, a list of frames; both start with the prompt. For `series` and
            `waveform`, `[steps]` values in the data's units. For a custom task, targets `[steps, …]`.

        Raises:
            InputError: If an argument is invalid, the run diverged, the network is bidirectional, or the task is
                neither next-step prediction nor a waveform.

        Examples:
            >>> import rnnlab as rl
            >>> trained = rl.train(model="gru", task="waveform", length=6, hidden=4, steps=10, probe=False)
            >>> trained.generate(steps=8).shape
            (8,)
        """
        self._reject_diverged_run()
        return generate_sample(
            self.predictor, self.params, self.task, prompt, steps=steps, temperature=temperature, seed=seed
        )

    def task_with_data(self, data: object = None, length: int | None = None) -> Task:
        """Rebuild the task with its data, so that batches can be sampled from it.

        Args:
            data: The training data. By default it is read from the location that the run recorded.
            length: The sequence length. By default it is that of the run.

        Returns:
            The task, whose `source` provides training and held-out batches.

        Raises:
            InputError: If the data is missing or differs from the training data, or the task does not accept
                `length`.

        Examples:
            >>> import rnnlab as rl
            >>> trained = rl.train(model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False)
            >>> trained.task_with_data(length=20).infer_batch_shapes(3).inputs.shape
            (20, 3, 2)
        """
        if not self.task.encoding and length is None:
            return self.task
        if data is None:
            data = get_data_reference(self.record)
        task_spec = self._task_spec.replace_options({} if length is None else {"length": length})
        task = build_task(task_spec, data)
        if task.encoding != self.task.encoding and task.fingerprint != self.record.identity[DATA_KEY]:
            data_name = data if isinstance(data, str | Path) else f"<{type(data).__name__}>"
            raise InputError(
                f"The fingerprint of data={data_name} ({task.fingerprint}) differs from that of the run's "
                f"training data ({self.record.identity[DATA_KEY]})."
            )
        return task

    def _reject_diverged_run(self) -> None:
        if self.record.status == RunStatus.DIVERGED:
            raise InputError(
                f"The run in {self.folder} diverged, so its outputs are invalid. "
                f"Retrain with lr below {self.settings['lr']}."
            )


def get_data_reference(record: RunRecord) -> str | None:
    """Return the absolute path of a run's data file, or else its `data` setting, such as a dataset name."""
    return record.source_paths.get("data", record.settings["data"])
