"""Writing the result of `generate` or `predict` to standard output or to a file."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rnnlab.utils.errors import InputError
from rnnlab.utils.files import format_csv, write_atomically

if TYPE_CHECKING:
    import pandas as pd

    from rnnlab.inference.trained import Trained


def validate_output_path(
    output_path: Path | None, overwrite: bool, trained: "Trained", data: str | None
) -> None:
    """Reject an existing `output_path` unless `overwrite` is set, and always if it is an input or a link to one."""
    if output_path is None or not output_path.exists():
        return
    if not output_path.is_file():
        raise InputError(f"--out must be a regular file, got {output_path}.")

    input_paths = trained.input_paths
    if data is not None:
        input_paths.append(Path(data).expanduser())
    if any(input_path.exists() and output_path.samefile(input_path) for input_path in input_paths):
        raise InputError(f"--out must not be an input file of this command, got {output_path}.")
    if not overwrite:
        raise InputError(f"--out {output_path} exists. Choose another path, or add --overwrite.")


def write_output(content: "str | bytes | pd.DataFrame", output_path: Path | None, trained: "Trained") -> None:
    """Write `content` to `output_path` or to standard output, and name the run on standard error."""
    from rnnlab.utils.platform import describe_devices

    if not isinstance(content, str | bytes):
        content = format_csv(content)
    message = f"Computed by {trained.settings['model']}, run {trained.folder.name}, on {describe_devices()}."
    if output_path is None:
        sys.stdout.buffer.write(content.encode() if isinstance(content, str) else content)
        sys.stdout.flush()
    else:
        write_atomically(output_path, content)
        message += f" Wrote {output_path}"
    print(message, file=sys.stderr)
