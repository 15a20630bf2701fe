"""Generation of a sequence in the task's format."""

from typing import Annotated

from msgspec import Meta

from rnnlab.config.settings import Seed
from rnnlab.config.validation import NonNegativeFloat, convert_value
from rnnlab.inference.runner import PredictorRunner
from rnnlab.models.predictor import Predictor
from rnnlab.tasks import Task
from rnnlab.tasks.codec import GenerationCodec, Sample
from rnnlab.tasks.datasets.registry import get_codec
from rnnlab.utils.errors import InputError
from rnnlab.utils.pytrees import PyTree

GenerationLength = Annotated[int, Meta(ge=1, le=1_000_000)]


def get_generation_codec(task: Task) -> GenerationCodec:
    """Return the codec of `task`, or raise `InputError` if it does not support generation."""
    codec = get_codec(task)
    if not isinstance(codec, GenerationCodec):
        raise InputError(
            "generate requires a next-step prediction task, such as 'text', 'music' or 'series', "
            f"got {task!r} with feedback=None. Use `rnnlab predict`."
        )
    return codec


def generate_sample(
    predictor: Predictor,
    params: PyTree,
    task: Task,
    prompt: object = None,
    *,
    steps: int | None = None,
    temperature: float = 1.0,
    seed: int = 0,
) -> Sample:
    """Sample the continuation of `prompt`, as documented in `Trained.generate`."""
    time_step_count = convert_value("steps", steps, GenerationLength | None)
    temperature = convert_value("temperature", temperature, NonNegativeFloat)
    seed = convert_value("seed", seed, Seed)
    if not predictor.network.causal:
        raise InputError(
            f"generate requires a causal model, got the bidirectional network {predictor.network!r}."
        )
    runner = PredictorRunner(predictor, params, temperature, seed)
    return get_generation_codec(task).generate(runner, prompt, time_step_count)
