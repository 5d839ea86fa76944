"""Columns that start as plain decimals are copied unread, as parsing them is the main cost.

Nothing rests on this: `data/` checks every cell that is written, and if one is no number, the
table is converted again with nothing presumed.
"""

import re
from collections import Counter
from collections.abc import Collection

from .profile import Example, Profile
from .spellings import COULD_BE_THOUSANDS
from .table import Table

_DECIMAL = re.compile(r"(-?[0-9]{1,15}(\.[0-9]+)?([eE]-[0-9]+)?)?")


def presumed_profiles(table: Table, candidates: Collection[int]) -> dict[int, Profile]:
    """For the columns in which every file's first rows show that the point is the decimal mark."""
    profiles = {}
    for position in candidates:
        evidence = {}
        for part in range(len(table.parts)):
            cells = table.sample(part, position)
            pointed = (c for c in cells if "." in c and not re.match(COULD_BE_THOUSANDS, c))
            if not (witness := next(pointed, None)) or not all(map(_DECIMAL.fullmatch, cells)):
                break
            evidence[part, "."] = Example(part, 0, witness)
        else:
            profiles[position] = Profile(0, Counter(rows=1, numbers=1), evidence)
    return profiles
