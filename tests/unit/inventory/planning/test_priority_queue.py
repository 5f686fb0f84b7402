import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from roundsman.inventory.planning.priority_queue import pack_entry, pop_entry, push_entry, unpack_entry


@given(st.lists(st.tuples(st.integers(0, 2**31 - 1), st.integers(0, 2**32 - 1)), max_size=30))
def test_entries_are_popped_in_sorted_order(pairs):
    heap = np.zeros(len(pairs), np.int64)
    size = 0
    for priority, value in pairs:
        size = push_entry(heap, size, pack_entry(priority, value))
    popped = []
    while size:
        entry, size = pop_entry(heap, size)
        popped.append(unpack_entry(entry))
    assert popped == sorted(pairs)
