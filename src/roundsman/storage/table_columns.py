"""Matches a table's headings to the columns that a reader needs."""

import re
import unicodedata
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

MAX_HEADING_LENGTH = 200
QUALIFIER = re.compile(r"[(\[].*[)\]]")
EMPTY_VALUES = ("", "-", "n/a", "not stocked")


class TiePolicy(Enum):
    """What to do when several headings have the best rank."""

    REJECT = auto()
    USE_FIRST = auto()
    USE_ALL = auto()


class Column(NamedTuple):
    """How to find one column.

    `patterns` are regular expressions, best rank first. One must match all of a heading's letters and digits,
    in lower case, with or without its bracketed qualifier. `excluded` rejects a heading if it matches whole
    words in it. `heading` overrides both, and is the value of the command-line option `option`.
    A column that `is_numeric` ignores headings over text, unless it `is_required` and has no other.
    """

    patterns: tuple[str, ...]
    excluded: str = ""
    option: str = ""
    heading: str | None = None
    tie_policy: TiePolicy = TiePolicy.REJECT
    is_numeric: bool = False
    is_required: bool = False

    def find_indices(self, headings: Sequence[str], sample_rows: Sequence[Sequence[str]] = ()) -> list[int]:
        """Return the indices of the `headings` that have the best rank."""
        if self.heading is not None:
            return _find_named_heading(self.heading, headings)
        ranks = {}
        for index, heading in enumerate(headings):
            if len(heading) <= MAX_HEADING_LENGTH:
                rank = _rank_heading(heading, self.patterns, self.excluded)
                if rank is not None:
                    ranks[index] = rank
        if self.is_numeric:
            numeric_ranks = {
                index: rank for index, rank in ranks.items() if not _is_text_column(sample_rows, index)
            }
            if numeric_ranks or not self.is_required:
                ranks = numeric_ranks
        best_rank = min(ranks.values(), default=0)
        return [index for index, rank in ranks.items() if rank == best_rank]


def _find_named_heading(name: str, headings: Sequence[str]) -> list[int]:
    """Return the indices of the `headings` that equal `name` or, if there are none, that have its words."""
    exact_indices = [index for index, heading in enumerate(headings) if heading.strip() == name.strip()]
    words = _split_words(name)
    if exact_indices or not words:
        return exact_indices
    return [index for index, heading in enumerate(headings) if _split_words(heading) == words]


def _split_words(heading: str) -> list[str]:
    """Return the words of `heading` in lower case and without accents. Camel case is split."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", heading))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unaccented)
    return re.findall(r"[^\W_]+", spaced.lower())


@lru_cache(maxsize=4096)
def _rank_heading(heading: str, patterns: tuple[str, ...], excluded: str) -> int | None:
    """Return the index of the first of `patterns` that matches `heading`, or None."""
    words = _split_words(heading)
    # A heading such as "In stock?" is over a Boolean column.
    if excluded and ("?" in heading or re.search(rf"\b({excluded})\b", " ".join(words))):
        return None
    names = {"".join(words), "".join(_split_words(QUALIFIER.sub("", heading)))}
    ranks = (rank for rank, pattern in enumerate(patterns) for name in names if re.fullmatch(pattern, name))
    return next(ranks, None)


def _is_text_column(rows: Sequence[Sequence[str]], index: int) -> bool:
    values = [
        row[index] for row in rows if index < len(row) and row[index].strip().lower() not in EMPTY_VALUES
    ]
    return bool(values) and not any(character.isdecimal() for value in values for character in value)
