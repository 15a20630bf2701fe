"""`rnnlab generate`."""

from pathlib import Path

from rnnlab.cli.output import validate_output_path, write_output
from rnnlab.cli.startup import configure_jax
from rnnlab.utils.errors import InputError


def run_command(
    directory: Path,
    /,
    prompt: str | None = None,
    data: str | None = None,
    steps: int | None = None,
    temperature: float = 1.0,
    seed: int = 0,
    out: Path | None = None,
    overwrite: bool = False,
    model: str | None = None,
) -> None:
    """Sample text, music or a series from a trained model.

    Args:
        directory: A run directory, or the output directory of an experiment, which selects its best run.
        prompt: The text to continue.
        data: A file to continue: a text, a series, or piano rolls, of which the first piece is used.
        steps: The number of characters, words, frames or values to sample.
        temperature: The sampling temperature; 0 always selects the most probable value.
        seed: The random seed.
        out: The output file: text, CSV, or for music JSON or .mid. By default standard output.
        overwrite: Replace the output file if it exists.
        model: The `file.py:function` of the run's custom cell, if the file has moved.
    """
    if prompt is not None and data is not None:
        raise InputError(f"--prompt and --data are mutually exclusive, got {prompt!r} and {data!r}.")
    configure_jax()
    from rnnlab.inference.export import generate_output
    from rnnlab.inference.loading import load

    trained = load(directory, model=model)
    validate_output_path(out, overwrite, trained, data)
    content = generate_output(
        trained,
        prompt_text=prompt,
        prompt_file=data,
        output_path=out,
        steps=steps,
        temperature=temperature,
        seed=seed,
    )
    write_output(content, out, trained)
