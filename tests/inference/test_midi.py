"""Tests of MIDI serialization."""

from rnnlab.inference.midi import encode_midi


def test_encode_midi_sustains_repeated_pitches_and_preserves_rests():
    header = "4d546864 00000006 0000 0001 0060 4d54726b 00000016"
    track = "00903c50 8140803c50 60904050 60804050 8140ff2f00"  # The delta 60 is one frame, and 8140 is two.
    assert encode_midi([[60], [60], [], [64], [], []]) == bytes.fromhex(header + track)
