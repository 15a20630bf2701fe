"""Analysis inputs for the trained models in a run directory or an experiment directory."""

from collections.abc import Iterator
from pathlib import Path

from rnnlab.api.flow.inputs import (
    AnalysisInputs,
    AnalysisTarget,
    FlowRequest,
    choose_batch_size,
    count_elements_per_time_step,
    describe_loss,
    make_batch_sampler,
)
from rnnlab.diagnostics import Probe, probe_task
from rnnlab.inference.loading import find_run_directory, load
from rnnlab.inference.trained import Trained
from rnnlab.reporting.formatting import format_condition
from rnnlab.storage import ExperimentDirectory
from rnnlab.sweeps.results import ExperimentResults
from rnnlab.utils.errors import InputError
from rnnlab.utils.formatting import format_count


def prepare_trained_models(directory: Path, request: FlowRequest) -> AnalysisInputs:
    """Prepare one target for the best run of each model in `directory`."""
    allowed_names = {"model", "length", "data", "batch", "loss_step"}
    request.reject_other_arguments(f"a trained run (directory={str(directory)!r})", allowed_names)
    loss_step = request.config.loss_step
    run_directories = _find_best_run_directories(directory)
    if request.model is not None and len(run_directories) > 1:
        raise InputError(
            f"The option model requires the directory of a single run, such as {run_directories[-1]}, "
            f"but {directory} contains {len(run_directories)} models."
        )
    trained_models = [load(run_directory, model=request.model) for run_directory in run_directories]

    task = trained_models[0].task_with_data(request.settings.get("data"), request.length)
    sequence_length = len(task.infer_batch_shapes().inputs)
    element_counts_per_time_step = [
        count_elements_per_time_step(trained.model, trained.params["model"], trained.predictor.input_size)
        for trained in trained_models
    ]
    batch_size = choose_batch_size(request.config, sequence_length, element_counts_per_time_step)
    sample_batch = make_batch_sampler(task, batch_size)

    def generate_probes(trained: Trained) -> Iterator[Probe]:
        yield probe_task(trained.predictor, trained.params, sample_batch(0), loss_step=loss_step)

    targets = [
        AnalysisTarget(
            trained.settings["model"], _describe_training(trained), generate_probes(trained), trained.history
        )
        for trained in trained_models
    ]
    run_descriptions = "; ".join(
        f"{trained.settings['model']} is run {trained.folder.name} ({trained.result['status']})"
        for trained in trained_models
    )
    introduction = [
        f"Models trained on the task {trained_models[0].settings['task']}, with the weights that scored best on "
        f"validation data: {run_descriptions}. They are measured on {format_count(batch_size, 'example')} of "
        f"sequence length {sequence_length:,}.",
        describe_loss(task, sequence_length, loss_step, [trained.predictor for trained in trained_models]),
    ]
    return AnalysisInputs(
        targets, introduction, sequence_length * batch_size * max(element_counts_per_time_step)
    )


def _describe_training(trained: Trained) -> str:
    settings = ", ".join(f"{name} {trained.settings[name]}" for name in ("length", "lr", "seed"))
    return f"trained from {trained.result['initialisation']}; {settings}"


def _find_best_run_directories(directory: Path) -> list[Path]:
    """Find each model's run with the lowest validation loss, at its best settings and the last condition."""
    best_run_directory = find_run_directory(directory)
    if best_run_directory == directory:
        return [best_run_directory]
    results = ExperimentResults.from_directory(ExperimentDirectory(directory))
    best_rows = results.best_settings.to_dict("records")
    if not best_rows:
        return [best_run_directory]

    last_condition = format_condition(results, best_rows[-1])
    run_directories = []
    for row in best_rows:
        if format_condition(results, row) == last_condition:
            best_run_id = results.get_run_values("valid_loss", row["run_ids"]).idxmin()
            run_directories.append(results.directory.get_run_directory(best_run_id))
    return run_directories
