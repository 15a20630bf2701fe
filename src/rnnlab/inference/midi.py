"""Serialization of piano rolls as a Standard MIDI File."""

import struct
from collections.abc import Sequence

TICKS_PER_FRAME = 96  # A frame is a quarter note.
NOTE_OFF = 0x80
NOTE_ON = 0x90
VELOCITY = 80
END_OF_TRACK = b"\xff\x2f\x00"
# The chunk type and length, then format 0, one track, and the ticks per quarter note.
HEADER_CHUNK = struct.pack(">4sIHHH", b"MThd", 6, 0, 1, TICKS_PER_FRAME)


def encode_midi(frames: Sequence[Sequence[int]]) -> bytes:
    """Encode one piano track, in which a pitch that repeats in consecutive frames is one sustained note."""
    track = bytearray()
    active_pitches: set[int] = set()
    last_event_tick = 0
    # The final empty frame releases the last notes.
    for frame_index, frame in enumerate([*frames, []]):
        pitches = set(frame)
        tick = frame_index * TICKS_PER_FRAME
        events = [(NOTE_OFF, pitch) for pitch in sorted(active_pitches - pitches)]
        events += [(NOTE_ON, pitch) for pitch in sorted(pitches - active_pitches)]
        for status, pitch in events:
            track += _encode_variable_length(tick - last_event_tick) + bytes([status, pitch, VELOCITY])
            last_event_tick = tick
        active_pitches = pitches
    track += _encode_variable_length(len(frames) * TICKS_PER_FRAME - last_event_tick) + END_OF_TRACK
    return HEADER_CHUNK + struct.pack(">4sI", b"MTrk", len(track)) + track


def _encode_variable_length(value: int) -> bytes:
    """Encode 7 bits per byte, most significant first, with the high bit set in every byte but the last."""
    byte_values = [value & 0x7F]
    while value := value >> 7:
        byte_values.append(value & 0x7F | 0x80)
    return bytes(reversed(byte_values))
