"""Reader of piano rolls from a JSON file or from nested lists."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rnnlab.tasks.readers import files
from rnnlab.tasks.sources.splits import SPLIT_NAMES
from rnnlab.utils.errors import InputError

MAX_FILE_BYTES = 100 * files.MEGABYTE
MAX_FRAME_COUNT = 5_000_000
KEY_COUNT = 88
MIN_PITCH = 21  # The MIDI pitch of a piano's lowest key.
MAX_PITCH = MIN_PITCH + KEY_COUNT - 1
VALID_PITCHES = frozenset(range(MIN_PITCH, MAX_PITCH + 1))
FORMAT_DESCRIPTION = "A piece is a nonempty list of frames, and a frame is a list of MIDI pitches."

Piece = Sequence[Sequence[int]]


class PieceCollection(NamedTuple):
    """Validated pieces of music.

    Attributes:
        source_name: The name of the data in error messages.
        pieces: All pieces. If the data is split, they are in the order of `SPLIT_NAMES`.
        split_sizes: The number of pieces in each split, or None if the data is a single list.
    """

    source_name: str
    pieces: list[Piece]
    split_sizes: dict[str, int] | None


def read_pieces(data: object) -> PieceCollection:
    """Read a list of pieces or a mapping from split names to such lists, from Python or a JSON file."""
    source_name = files.IN_MEMORY_SOURCE_NAME
    if isinstance(data, str | Path):
        path = files.resolve_data_file(data, "music", MAX_FILE_BYTES)
        source_name = str(path)
        data = _read_json(path)
    if not isinstance(data, Mapping):
        return PieceCollection(source_name, _validate_pieces(data, source_name), None)

    pieces = []
    split_sizes: dict[str, int] = {}
    for name in SPLIT_NAMES:
        split_pieces = _validate_pieces(data.get(name, []), f'{source_name}, "{name}"')
        pieces.extend(split_pieces)
        split_sizes[name] = len(split_pieces)
    return PieceCollection(source_name, pieces, split_sizes)


def _read_json(path: Path) -> object:
    content = files.read_text(path)
    list_count = content.count("[")  # An upper bound on the frame count that needs no parsing.
    if list_count > MAX_FRAME_COUNT:
        raise InputError(
            f"{path} exceeds the limit for music, {MAX_FRAME_COUNT:,} frames: it has {list_count:,} JSON lists. "
            "Use a subset of the data."
        )
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def _validate_pieces(pieces: object, location: str) -> list[Piece]:
    if not isinstance(pieces, list | tuple):
        raise InputError(
            f"{location} must be a list of pieces, got {type(pieces).__name__}. {FORMAT_DESCRIPTION}"
        )
    for piece_number, piece in enumerate(pieces, start=1):
        if not isinstance(piece, list | tuple) or not piece:
            raise InputError(f"{location}, piece {piece_number} is {piece!r:.40}. {FORMAT_DESCRIPTION}")
        for frame_number, frame in enumerate(piece, start=1):
            if not _is_valid_frame(frame):
                raise InputError(
                    f"{location}, piece {piece_number}, frame {frame_number} is {frame!r:.60}. "
                    f"A frame must be a list of MIDI pitches: integers from {MIN_PITCH} to {MAX_PITCH}."
                )
    return list(pieces)


def _is_valid_frame(frame: object) -> bool:
    try:
        return isinstance(frame, list | tuple) and VALID_PITCHES.issuperset(frame)
    except TypeError:  # An unhashable element, such as a nested list.
        return False
