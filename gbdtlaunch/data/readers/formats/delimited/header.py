"""Whether a table's first line names its columns."""

from .....common.errors import Refused
from ...names import LABEL_NAMES, spelled_like
from ...spellings import is_value, is_word

_ASK = "Pass --header if the line names the columns, or --no-header if it is data."


def is_header(first: list[str], body: list[list[str]], place: str, like: list[str] | None) -> bool:
    """Whether the first line is a header: its words sit above values, or never recur below.

    `like` has the names of the table that this continues, and is empty if that had no header.
    """
    known = set(spelled_like(first, like or [])) & set(like or [])
    if len(known) == len(first) or (2 * len(known) > len(first) and any(map(is_word, known))):
        return True
    values = [cell for cell in first if is_value(cell)]
    numbered = values == [str(position) for position in range(len(values))]
    if numbered and len(first) > 1 and values in (first, first[1:]) and not is_word(first[0]):
        if like is not None:
            return False
        cause = "the first line is 0,1,2,..., which may be a row or pandas' column numbers"
        raise Refused(cause, place, _ASK)

    above_values, recurring = [], []
    for position, cell in enumerate(first):
        if is_word(cell):
            column = [row[position] for row in body]
            if cell in column:
                recurring.append(cell)
            elif sum(map(is_value, column)) > sum(map(is_word, column)):
                above_values.append(cell)
    if not above_values:
        words = sum(map(is_word, first))
        return not values and like != [] and 2 * len(recurring) < words
    names_a_label = any(word.lower() in LABEL_NAMES for word in above_values)
    is_mostly_names = len(above_values) >= max(2, len(values))
    if not values or names_a_label or is_mostly_names or (numbered and len(values) > 2):
        return True
    cause = (
        f"the first line mixes text ({above_values[0]!r}, column {first.index(above_values[0])}) "
        "and numbers, so it may be a header or a row with a fault"
    )
    raise Refused(cause, place, _ASK)
