"""Reading a TOML sweep file."""

import tomllib
from pathlib import Path

from rnnlab.config.custom_code import get_source_path
from rnnlab.config.factory_spec import parse_spec
from rnnlab.utils.errors import InputError

MAX_SWEEP_FILE_BYTES = 4 * 2**20
SETTINGS_WITH_PATHS = ("model", "task", "optimizer", "data")


def read_sweep_file(path: Path) -> dict[str, object]:
    """Read the settings of a sweep file.

    A relative path in a value refers to the working directory if the file exists there, and otherwise to the
    directory of the sweep file.
    """
    try:
        if path.stat().st_size > MAX_SWEEP_FILE_BYTES:
            raise InputError(
                f"{path} exceeds the limit of {MAX_SWEEP_FILE_BYTES // 2**20} MiB for a sweep file."
            )
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except InputError:  # A subclass of ValueError, but not a parse error.
        raise
    except OSError as error:
        raise InputError(f"Cannot read the sweep file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None
    if not settings:
        raise InputError(f"The sweep file {path} is empty.")
    return {name: _resolve_paths(name.lower(), value, path.parent) for name, value in settings.items()}


def _resolve_paths(setting_name: str, value: object, base_directory: Path) -> object:
    if isinstance(value, list):
        return [_resolve_paths(setting_name, item, base_directory) for item in value]
    if not isinstance(value, str) or setting_name not in SETTINGS_WITH_PATHS:
        return value
    if setting_name == "data":
        path: Path | None = Path(value)
    else:
        factory_name, _ = parse_spec(value)
        path = get_source_path(factory_name)
    if path and not path.exists() and (base_directory / path).exists():
        return str(base_directory / value)
    return value
