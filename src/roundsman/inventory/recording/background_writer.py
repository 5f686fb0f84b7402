"""Makes a live run's files durable from a background thread, so that the disk never delays a step."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from roundsman.inventory.recording.recorder import RunRecorder
from roundsman.inventory.recording.snapshot import SNAPSHOT_FILE, Snapshot, serialize_snapshot
from roundsman.storage.npz_io import save_npz


class BackgroundWriter:
    """Runs the disk operations of one recorder's run directory in order, on one thread."""

    def __init__(self, recorder: RunRecorder) -> None:
        self._recorder = recorder
        self._io_executor = ThreadPoolExecutor(1)
        self._pending_writes: deque[Future[None]] = deque()

    @property
    def pending_count(self) -> int:
        """The number of operations that `collect_finished_writes` has not yet collected."""
        return len(self._pending_writes)

    def sync_rows(self) -> None:
        """Flush the CSV files and, unless the disk is busy, start writing them through to it."""
        self._recorder.flush()
        if not self._pending_writes:
            self._pending_writes.append(self._io_executor.submit(self._recorder.sync_to_disk))

    def save_snapshot(self, snapshot: Snapshot) -> None:
        """Copy `snapshot`, and start saving the copy."""
        path = self._recorder.run_directory / SNAPSHOT_FILE
        self._pending_writes.append(self._io_executor.submit(save_npz, path, serialize_snapshot(snapshot)))

    def collect_finished_writes(self) -> None:
        """Raise the error of any operation that has failed, such as on a full disk."""
        while self._pending_writes and self._pending_writes[0].done():
            self._pending_writes.popleft().result()

    def close(self) -> None:
        """Wait for all operations, and raise the error of any that failed."""
        self._io_executor.shutdown()
        self.collect_finished_writes()
