"""`rnnlab predict`."""

from pathlib import Path

from rnnlab.cli.output import validate_output_path, write_output
from rnnlab.cli.startup import configure_jax


def run_command(
    directory: Path,
    /,
    data: str,
    out: Path | None = None,
    overwrite: bool = False,
    model: str | None = None,
    task: str | None = None,
) -> None:
    """Apply a trained model to new data, and print its predictions as CSV.

    Args:
        directory: A run directory, or the output directory of an experiment, which selects its best run.
        data: A file in the task's data format; for a synthetic or custom task, an .npz file with `inputs`.
        out: The output file; by default standard output.
        overwrite: Replace the output file if it exists.
        model: The `file.py:function` of the run's custom cell, if the file has moved.
        task: The `file.py:function` of the run's custom task, if the file has moved.
    """
    configure_jax()
    from rnnlab.inference.loading import load

    trained = load(directory, model=model, task=task)
    validate_output_path(out, overwrite, trained, data)
    write_output(trained.predict(data), out, trained)
