"""A binary min-heap of 64-bit entries in a preallocated array, for kernels. The caller holds its size."""

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import IntArray

VALUE_BITS = 32
VALUE_MASK = (1 << VALUE_BITS) - 1


@inline_kernel
def pack_entry(priority: int, value: int) -> int:
    """Return an entry that sorts by `priority` (below 2**31), then by `value` (below 2**32)."""
    return int(priority) << VALUE_BITS | int(value)


@inline_kernel
def unpack_entry(entry: int) -> tuple[int, int]:
    """Return the priority and the value of `entry`."""
    return entry >> VALUE_BITS, entry & VALUE_MASK


@inline_kernel
def push_entry(heap: IntArray, size: int, entry: int) -> int:
    """Insert `entry` by sifting up, and return the new size."""
    index = size
    while index > 0:
        parent = (index - 1) >> 1
        if heap[parent] <= entry:
            break
        heap[index] = heap[parent]
        index = parent
    heap[index] = entry
    return size + 1


@inline_kernel
def pop_entry(heap: IntArray, size: int) -> tuple[int, int]:
    """Remove the smallest entry by sifting down. Return it and the new size."""
    size -= 1
    smallest = heap[0]
    last = heap[size]
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        child += heap[child + 1] < heap[child]  # heap[size] still holds `last`, and serves as a sentinel
        if heap[child] >= last:
            break
        heap[index] = heap[child]
        index = child
    heap[index] = last
    return int(smallest), size
