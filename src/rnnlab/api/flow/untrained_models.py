"""Analysis inputs for untrained models, with the same initialization as in training."""

from collections.abc import Collection, Iterator

import jax

from rnnlab.api.flow.inputs import (
    AnalysisInputs,
    AnalysisTarget,
    FlowRequest,
    choose_batch_size,
    count_elements_per_time_step,
    describe_loss,
    make_batch_sampler,
)
from rnnlab.config.settings import DEFAULT_MODELS, FLOW_SETTINGS
from rnnlab.diagnostics import Probe, probe_task
from rnnlab.sweeps.search_space import SearchSpace
from rnnlab.training import Run, RunResolver, memory
from rnnlab.utils.errors import InputError
from rnnlab.utils.formatting import format_count

DEFAULT_SEED_COUNT = 3
FLOAT32_BYTES = 4


def prepare_untrained_models(request: FlowRequest) -> AnalysisInputs:
    """Prepare one target for each of `request.models`, with a probe for each seed."""
    request.reject_other_arguments(
        "untrained models", {"models", "seeds", "batch", "loss_step", *FLOW_SETTINGS}
    )
    config = request.config
    runs = _resolve_runs(request)
    first_run = next(iter(runs.values()))
    task = first_run.task
    sequence_length = len(task.infer_batch_shapes().inputs)

    predictors = {label: run.build_predictor() for label, run in runs.items()}
    initializers = {label: jax.jit(run.init_params) for label, run in runs.items()}
    param_counts = {}
    element_counts_per_time_step = []
    for label, predictor in predictors.items():
        param_shapes = initializers[label].eval_shape(0)
        param_counts[label] = predictor.count_params(param_shapes)
        element_counts_per_time_step.append(
            count_elements_per_time_step(predictor.model, param_shapes["model"], predictor.input_size)
        )
    _check_parameter_memory(sum(param_counts.values()))

    batch_size = choose_batch_size(config, sequence_length, element_counts_per_time_step)
    sample_batch = make_batch_sampler(task, batch_size)
    seed_count = config.seeds or DEFAULT_SEED_COUNT

    def generate_probes(label: str) -> Iterator[Probe]:
        for seed in range(seed_count):
            params = initializers[label](seed)
            yield probe_task(predictors[label], params, sample_batch(seed), loss_step=config.loss_step)

    model_descriptions = "; ".join(
        f"{label} ({run.initialisation}) has {param_counts[label]:,} parameters"
        for label, run in runs.items()
    )
    introduction = [
        f"Untrained models on the task {first_run.labels.task}, at sequence length {sequence_length:,}: "
        f"{model_descriptions}. Gradient flow is pooled over {format_count(seed_count, 'seed')} with "
        f"{format_count(batch_size, 'example')} each; the other sections use the first seed.",
        describe_loss(task, sequence_length, config.loss_step, predictors.values()),
    ]
    targets = [
        AnalysisTarget(label, run.initialisation, generate_probes(label)) for label, run in runs.items()
    ]
    return AnalysisInputs(
        targets, introduction, sequence_length * batch_size * max(element_counts_per_time_step)
    )


def _resolve_runs(request: FlowRequest) -> dict[str, Run]:
    """Resolve each model with `RunResolver`, and return the runs by model label."""
    models = DEFAULT_MODELS if request.models is None else request.models
    if isinstance(models, Collection) and len(models) == 0:
        raise InputError(f"models must contain at least one model, got {models!r}.")
    resolver = RunResolver()
    runs = {}
    for point in SearchSpace.parse({"model": models}).iterate_grid_points():
        run = resolver.resolve_point({**request.settings, **point})
        runs[run.labels.model] = run
    resolver.reject_unused_keys(request.settings)
    for label, run in runs.items():
        if run.failure:
            raise InputError(f"The model {label} raised {run.failure}")
    return runs


def _check_parameter_memory(param_count: int) -> None:
    required_bytes = memory.WEIGHT_COPIES * FLOAT32_BYTES * param_count
    available_bytes = memory.get_available_bytes()
    if required_bytes > available_bytes:
        raise InputError(
            f"{param_count:,} parameters require about {required_bytes / 1e9:,.1f} GB of memory, but "
            f"{available_bytes / 1e9:,.1f} GB are available. Reduce hidden or params."
        )
