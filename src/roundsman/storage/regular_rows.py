"""Splits delimited text with no quotes into columns with NumPy, several times faster than `csv.reader`."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from roundsman.core.typing import FloatArray, IntArray

MAX_NUMBER_LENGTH = 21  # characters; a Unix time in nanoseconds has 19

type Cells = Sequence[str] | FloatArray
"""One column of a batch of rows: its text, or the value of each cell if all are plain decimal numbers."""


class IrregularRowsError(Exception):
    """The rows need a full CSV parser."""


class RegularRows:
    """Complete lines of `column_count` cells each.

    Raises `IrregularRowsError` at a quote, a comment, a leading space or a row of another length.
    """

    def __init__(self, text: str, delimiter: str, column_count: int) -> None:
        self._text = text
        # Each character becomes one byte, so that offsets apply to both.
        self._codes = codes = np.frombuffer(text.encode("ascii", "replace"), np.uint8)
        is_line_feed = codes == ord("\n")
        self.row_count = int(np.count_nonzero(is_line_feed))
        ends = np.flatnonzero(is_line_feed | (codes == ord(delimiter)))
        if (
            not text.endswith("\n")
            or len(ends) != self.row_count * column_count
            or not is_line_feed[ends[column_count - 1 :: column_count]].all()
            or any(part[0] in text and part in text for part in ('"', "//"))
        ):
            raise IrregularRowsError
        self._starts = np.append(0, ends[:-1] + 1).reshape(-1, column_count)
        self._ends = ends.reshape(-1, column_count)
        has_carriage_return = codes[self._ends[:, -1] - 1] == ord("\r")
        self._ends[:, -1] -= has_carriage_return
        has_lone_carriage_return = np.count_nonzero(codes == ord("\r")) > has_carriage_return.sum()
        if has_lone_carriage_return or (codes[self._starts] == ord(" ")).any():
            raise IrregularRowsError

    def get_cells(self, column_index: int, is_numeric: bool) -> Cells:
        """Return a column's text or, if `is_numeric` and all cells are plain decimal numbers, its values."""
        starts, ends = self._starts[:, column_index], self._ends[:, column_index]
        values = self._parse_numbers(starts, ends - starts) if is_numeric else None
        if values is not None:
            return values
        text = self._text
        if text.isascii() and np.ptp(ends - starts) == 0:
            # Cells of one length, such as EPCs, are gathered with a line feed each, and split in one call.
            codes = sliding_window_view(self._codes, ends[0] - starts[0] + 1)[starts]
            codes[:, -1] = ord("\n")
            return bytes(codes).decode().split("\n")[:-1]
        return [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def _parse_numbers(self, starts: IntArray, lengths: IntArray) -> FloatArray | None:
        """Horner's method, on one character of all cells at a time. It is exact up to 15 digits."""
        if lengths.max() > MAX_NUMBER_LENGTH:
            return None
        is_negative = self._codes[starts] == ord("-")
        starts, lengths = starts + is_negative, (lengths - is_negative).astype(np.uint8)
        values = np.zeros(self.row_count)
        digit_counts, point_counts, decimal_counts = np.zeros((3, self.row_count), np.uint8)
        for offset in range(lengths.max()):
            codes = self._codes[offset:].take(starts, mode="clip") * (lengths > offset)
            digits = codes - np.uint8(ord("0"))
            is_digit = digits < 10
            digit_counts += is_digit
            point_counts += codes == ord(".")
            decimal_counts += is_digit * point_counts
            values *= np.uint8(9) * is_digit + np.uint8(1)
            values += digits * is_digit
        if not ((digit_counts > 0) & (point_counts <= 1) & (digit_counts + point_counts == lengths)).all():
            return None
        values /= (10.0 ** np.arange(MAX_NUMBER_LENGTH))[decimal_counts]
        return np.where(is_negative, -values, values)
