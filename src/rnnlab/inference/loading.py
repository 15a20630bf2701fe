"""Loading of a trained model from a run directory or an experiment directory."""

import math
from pathlib import Path
from typing import Literal, overload

import jax

from rnnlab.config.custom_code import get_source_path
from rnnlab.config.factory_spec import FactorySpec, parse_spec
from rnnlab.inference.trained import Trained, get_data_reference
from rnnlab.models.predictor import Predictor
from rnnlab.models.specification import ModelSpec
from rnnlab.storage import ExperimentDirectory
from rnnlab.storage.checkpoint_file import read_best_params, read_history
from rnnlab.storage.constants import RECORD_FILENAME
from rnnlab.storage.run_record import ComponentKind, RunRecord, read_encoding, read_record
from rnnlab.tasks.datasets.registry import restore_task
from rnnlab.training.checkpoint import unflatten_named_arrays
from rnnlab.training.components import build_task, make_factory_spec
from rnnlab.utils.errors import InputError


def load(path: Path | str, *, model: object = None, task: object = None) -> Trained:
    """Load a trained model from disk. The training data of a built-in task is not required.

    A custom model or task is rebuilt by executing its source file at the recorded path. A file inside the
    experiment directory is never executed unless it is passed as `model` or `task`.

    Args:
        path: A run directory, or an experiment directory, from which the run with the lowest validation loss
            is loaded.
        model: The model, as an object, a factory or "path/to/file.py:function". It is required only if the
            run's model was a Python object, or its file has moved.
        task: The task, in the same forms and under the same conditions.

    Returns:
        The model with the parameters that had the best validation loss.

    Raises:
        InputError: If `path` has no saved run, a file is corrupt, or `model` or `task` is required but missing.

    Examples:
        >>> import rnnlab as rl
        >>> settings = dict(model="gru", task="adding", length=6, hidden=4, batch=8, steps=10, probe=False)
        >>> _ = rl.train(out="experiment", **settings)
        >>> rl.load("experiment").result["steps"]
        10
    """
    run_directory = find_run_directory(path)
    record = read_record(run_directory)
    encoding = read_encoding(run_directory)

    task_spec = _restore_spec("task", task, record, run_directory)
    if encoding and task_spec.is_builtin:
        restored_task = restore_task(encoding)
    else:
        restored_task = build_task(task_spec, get_data_reference(record))
    model_spec = _restore_spec("model", model, record, run_directory)
    predictor = Predictor.for_task(model_spec.build_model(), restored_task)

    params = unflatten_named_arrays(read_best_params(run_directory), predictor.infer_param_shapes())
    history = read_history(run_directory)
    return Trained(
        run_directory, predictor, jax.device_put(params), restored_task, history, record, task_spec
    )


def find_run_directory(path: Path | str) -> Path:
    """Return `path` if it is a run directory, else that of the experiment's run with the lowest validation loss."""
    directory = ExperimentDirectory(path)
    if not directory.path.is_dir():
        raise InputError(f"No such directory: {directory.path}.")
    if (directory.path / RECORD_FILENAME).exists():
        return directory.path
    directory.read_manifest()  # Raises InputError unless this is an experiment directory.
    records = [record for record in directory.list_records() if directory.has_checkpoint(record.run_id)]
    if not records:
        raise InputError(f"No run in {directory.path} has a checkpoint.")
    return directory.get_run_directory(min(records, key=_get_ranking_loss).run_id)


def _get_ranking_loss(record: RunRecord) -> float:
    return math.inf if record.validation_loss is None else record.validation_loss


@overload
def _restore_spec(
    kind: Literal["model"], override: object, record: RunRecord, run_directory: Path
) -> ModelSpec: ...
@overload
def _restore_spec(
    kind: Literal["task"], override: object, record: RunRecord, run_directory: Path
) -> FactorySpec: ...
def _restore_spec(
    kind: ComponentKind, override: object, record: RunRecord, run_directory: Path
) -> FactorySpec:
    """Return the spec of `override`, or else of the recorded component, with the recorded options."""
    component = _get_trusted_name(kind, record, run_directory) if override is None else override
    spec = make_factory_spec(kind, component)
    recorded_options = record.get_component(kind).options
    return spec.replace_options(
        {name: value for name, value in recorded_options.items() if spec.has_unset_option(name)}
    )


def _get_trusted_name(kind: ComponentKind, record: RunRecord, run_directory: Path) -> str:
    """Return the recorded component's name, after checking that it cannot execute code from the directory."""
    component = record.get_component(kind)
    record_path = run_directory / RECORD_FILENAME
    if component.is_builtin:
        if _parse_source_path(component.name) is not None:
            raise InputError(f"{record_path} is corrupt: {component.name} is not a built-in {kind}.")
        return component.name

    if kind not in record.source_paths:
        raise InputError(
            f"{kind} is required, because {record_path} records the Python object {component.name!r} "
            f"without a source file: pass it again as {kind}= in Python."
        )
    source_path = Path(record.source_paths[kind])
    # The directory's author controls this path, so it must not lead to code that was distributed with it.
    is_canonical_file = source_path.is_file() and source_path == source_path.resolve()
    if not is_canonical_file or source_path.is_relative_to(run_directory.resolve().parents[1]):
        remedy = "--model, or model= in Python" if kind == "model" else "task= in Python"
        raise InputError(
            f"Cannot execute {kind} {component.name!r} from {source_path}: the file is missing, "
            f"reached through a symbolic link or inside the experiment directory. Pass its location with {remedy}."
        )
    _, _, function_name = component.name.rpartition(":")
    name = f"{source_path}:{function_name}"
    if _parse_source_path(name) != source_path:
        raise InputError(f"{record_path} is corrupt: {name!r} is not of the form path/to/file.py:function.")
    return name


def _parse_source_path(specification: str) -> Path | None:
    """Return the file that `make_factory_spec` would execute for `specification`, if any."""
    name, _ = parse_spec(specification)
    return get_source_path(name)
