"""Versioned JSON files, and the mapping between their keys and dataclass fields."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from rnnlab.storage.constants import FORMAT_KEY, FORMAT_VERSION
from rnnlab.utils.errors import InputError

JsonObject = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class StoredObject:
    """Base of the dataclasses that are stored as JSON objects.

    Values are not type-checked on loading, because format 1 never required that. Serializing a loaded
    instance reproduces its key order and its unknown keys.

    Attributes:
        STORED_KEYS: The stored key of each field, in the order of a new file.
        OPTIONAL_KEYS: The keys that a new file omits when their value is None.
        source: The JSON object that this instance was loaded from, or None for a new instance.
    """

    STORED_KEYS: ClassVar[Mapping[str, str]]
    OPTIONAL_KEYS: ClassVar[frozenset[str]] = frozenset()

    source: JsonObject | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_json(cls, document: JsonObject) -> Self:
        """Build an instance from a JSON object. Fields whose keys are absent take their defaults."""
        return cls(source=document, **cls._decode_fields(document))

    @classmethod
    def _decode_fields(cls, document: JsonObject) -> dict[str, Any]:
        return {name: document[key] for name, key in cls.STORED_KEYS.items() if key in document}

    def to_json(self) -> JsonObject:
        """Return the JSON object that stores this instance."""
        document = dict(self.source or {})
        for name, key in self.STORED_KEYS.items():
            value = getattr(self, name)
            if value is None and key in self.OPTIONAL_KEYS:
                continue
            document[key] = value.to_json() if isinstance(value, StoredObject) else value
        return document

    def get_unknown_items(self) -> JsonObject:
        """Return the stored items that no field represents."""
        known_keys = set(self.STORED_KEYS.values())
        return {key: value for key, value in (self.source or {}).items() if key not in known_keys}


def read_json_object(path: Path) -> JsonObject | None:
    """Read a JSON object, or return None if the file is missing, unreadable or not a JSON object.

    Raises:
        InputError: If the file declares a later format.
    """
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(document, dict):
        return None
    format_version = document.get(FORMAT_KEY)
    if isinstance(format_version, int) and format_version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {format_version}, from a later rnnlab version; this version reads format "
            f"{FORMAT_VERSION}. Upgrade rnnlab."
        )
    return document


def format_json(document: JsonObject) -> str:
    """Serialize `document` with indentation. Values that JSON cannot represent become strings."""
    return json.dumps(document, indent=1, default=str)


def normalize_json(document: JsonObject) -> JsonObject:
    """Return a copy of `document` after a round trip through JSON."""
    return json.loads(json.dumps(document, default=str))
