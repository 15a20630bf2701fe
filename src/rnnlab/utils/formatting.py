"""Formatting of counts, lists and notes for messages and reports."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or the regular plural of `noun`, as in "1,200 runs"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def take_head_and_tail(items: Iterable[T], max_count: int) -> list[T]:
    """Return at most `max_count` of `items`, half from the start and half from the end.

    This selects layers for display, because the first and last layers of a deep network differ most.
    """
    items = list(items)
    if len(items) <= max_count:
        return items
    head_count = max_count // 2
    tail_count = max_count - head_count
    return items[:head_count] + items[-tail_count:]


def merge_notes(notes_by_label: Mapping[str, Sequence[str]]) -> list[str]:
    """List each distinct note once, prefixed with the labels that have it unless every label does."""
    labels_by_note: dict[str, list[str]] = {}
    for label, notes in notes_by_label.items():
        for note in dict.fromkeys(notes):
            labels_by_note.setdefault(note, []).append(label)

    merged_notes = []
    for note, labels in labels_by_note.items():
        if len(labels) == len(notes_by_label):
            merged_notes.append(note)
        else:
            merged_notes.append(f"{'; '.join(labels)}: {note}")
    return merged_notes


def join_nonempty(*strings: str) -> str:
    """Join the non-empty `strings` with commas."""
    return ", ".join(string for string in strings if string)


def make_omission_notes(count: int, max_count: int, plural_noun: str) -> list[str]:
    """Return a note that only `max_count` of `count` items are shown, or an empty list if all are."""
    if count <= max_count:
        return []
    return [f"{max_count} of {count:,} {plural_noun} are shown."]
