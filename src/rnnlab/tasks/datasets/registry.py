"""The registry of codec classes, keyed by the kind that encoding.json stores."""

from rnnlab.tasks.codec import KIND_KEY, Codec, PredictionCodec
from rnnlab.tasks.datasets.arrays import ArraysCodec
from rnnlab.tasks.datasets.images import ImagesCodec
from rnnlab.tasks.datasets.music import MusicCodec
from rnnlab.tasks.datasets.passthrough import AutoregressivePassthroughCodec, PassthroughCodec
from rnnlab.tasks.datasets.series import SeriesCodec
from rnnlab.tasks.datasets.text import TextCodec
from rnnlab.tasks.datasets.waveform import WaveformCodec
from rnnlab.tasks.task import Encoding, Task
from rnnlab.utils.errors import make_unknown_name_error

CODECS: dict[str, type[Codec]] = {
    TextCodec.KIND: TextCodec,
    MusicCodec.KIND: MusicCodec,
    WaveformCodec.KIND: WaveformCodec,
    ImagesCodec.KIND: ImagesCodec,
    SeriesCodec.KIND: SeriesCodec,
    ArraysCodec.KIND: ArraysCodec,
}


def restore_task(encoding: Encoding) -> Task:
    """Return the data task that has this `encoding`, without its data."""
    kind = encoding.get(KIND_KEY)
    if kind not in CODECS:
        raise make_unknown_name_error("encoding kind", kind, CODECS)
    return CODECS[kind].from_json(encoding).restore_task()


def get_codec(task: Task) -> PredictionCodec:
    """Return the codec of a data task, or a passthrough codec for a synthetic or custom task."""
    kind = task.encoding.get(KIND_KEY)
    if kind in CODECS:
        return CODECS[kind].from_json(task.encoding)
    if task.feedback is None:
        return PassthroughCodec(task)
    return AutoregressivePassthroughCodec(task)
