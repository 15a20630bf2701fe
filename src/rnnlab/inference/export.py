"""Generation for `rnnlab generate`: prompt resolution, sampling and output formatting."""

from pathlib import Path
from typing import cast

import pandas as pd

from rnnlab.inference.generation import get_generation_codec
from rnnlab.inference.midi import encode_midi
from rnnlab.inference.trained import Trained
from rnnlab.tasks.codec import PitchFrames
from rnnlab.utils.errors import InputError

MIDI_SUFFIXES = (".mid", ".midi")


def generate_output(
    trained: Trained,
    *,
    prompt_text: str | None = None,
    prompt_file: str | None = None,
    output_path: Path | None = None,
    steps: int | None = None,
    temperature: float = 1.0,
    seed: int = 0,
) -> str | bytes | pd.DataFrame:
    """Generate a sample and return it as text, MIDI bytes or a table.

    The suffix of `output_path` selects MIDI; no file is written. The options are validated before sampling.
    """
    codec = get_generation_codec(trained.task)
    prompt = codec.resolve_prompt(prompt_text, prompt_file)
    is_midi_requested = output_path is not None and output_path.suffix.lower() in MIDI_SUFFIXES
    if is_midi_requested and not codec.SUPPORTS_MIDI:
        raise InputError(
            f"A MIDI file, --out {output_path}, requires the task 'music', got {trained.settings['task']!r}. "
            "Use another suffix."
        )
    sample = trained.generate(prompt, steps=steps, temperature=temperature, seed=seed)
    if is_midi_requested:
        return encode_midi(cast(PitchFrames, sample))
    return codec.format_sample(sample)
