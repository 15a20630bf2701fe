"""Tests of the synchronization of weight slots, on simulated asynchronous hardware."""

from types import SimpleNamespace
from unittest import mock

from hypothesis import given, strategies as st

from rnnlab.compiler.mosaic import shared_memory


class AsynchronousGpuSimulator:
    """Completes copies and matmuls as late as the hardware may. Pallas's interpreter completes them immediately."""

    def __init__(self):
        self.slot_contents = {}
        self.pending_copies = {}
        self.slots_being_read = set()
        self.multiplied_panels = []

    def copy_gmem_to_smem(self, panel, slot, barrier):
        assert slot not in self.slots_being_read
        assert barrier not in self.pending_copies
        self.slot_contents[slot] = None
        self.pending_copies[barrier] = (slot, panel)

    def barrier_wait(self, barrier):
        slot, panel = self.pending_copies.pop(barrier)  # a KeyError here would be a deadlock on a GPU
        self.slot_contents[slot] = panel

    def wgmma(self, accumulator, slot, operand):
        self.slots_being_read.add(slot)
        self.multiplied_panels.append(self.slot_contents[slot])

    def wgmma_wait(self, allowed_pending_count):
        assert allowed_pending_count == 0
        self.slots_being_read.clear()


def make_fake_ref(length):
    return SimpleNamespace(shape=(length,), at=range(length))


@given(panel_count=st.integers(1, 40), slot_count=st.integers(1, 13), sequence_length=st.integers(1, 3))
def test_multiplexed_slots_supply_panels_in_order_without_races(panel_count, slot_count, sequence_length):
    simulator = AsynchronousGpuSimulator()
    with mock.patch.object(shared_memory, "plgpu", simulator):
        matmul = shared_memory.SharedMemoryMatmul(
            panels=make_fake_ref(panel_count),
            slots=make_fake_ref(min(slot_count, panel_count)),
            operands=None,
            barriers=make_fake_ref(slot_count),
        )
        for _ in range(sequence_length * panel_count):
            matmul.accumulate_next_panel(accumulator=None, operand=None, opaque_zero=0)
        matmul.wait_for_copies()
    assert simulator.multiplied_panels == list(range(panel_count)) * sequence_length
    assert not simulator.pending_copies
