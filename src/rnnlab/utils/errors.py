"""The exception for invalid input, and helpers that build error messages."""

import difflib
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

_LIBRARY_DIRECTORIES = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1])


class InputError(ValueError):
    """An invalid setting, file or argument. The message names the cause.

    Examples:
        >>> import rnnlab as rl
        >>> try:
        ...     rl.cells.lstm(hidden=0)
        ... except rl.InputError as error:
        ...     print(error)
        hidden must be from 1 to 16,384, got 0.
    """


def make_unknown_name_error(kind: str, name: object, valid_names: Iterable[object]) -> InputError:
    """Build the error for a `name` that is not in `valid_names`, suggesting the closest match."""
    choices = [str(valid_name) for valid_name in valid_names]
    sentences = [f"Unknown {kind} {name!r}."]
    closest_matches = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0.4)
    if closest_matches:
        sentences.append(f"Did you mean {closest_matches[0]!r}?")
    if choices:
        sentences.append(f"Choose from: {', '.join(choices)}.")
    else:
        sentences.append("There are no valid choices.")
    return InputError(" ".join(sentences))


def is_user_source_file(filename: str) -> bool:
    """Return whether `filename` is a Python file outside rnnlab, the standard library and installed packages."""
    path = Path(filename)
    if path.suffix != ".py" or "site-packages" in path.parts:
        return False
    return not any(path.is_relative_to(directory) for directory in _LIBRARY_DIRECTORIES)


def format_exception(error: BaseException) -> str:
    """Format `error` as one line, with the location of the innermost traceback frame in user code."""
    if isinstance(error, InputError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    message = f"{type(error).__name__}: {first_line}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_user_source_file(frame.filename):
            return f"{message} ({Path(frame.filename).name}, line {frame.lineno})"
    return message
