"""The names of the files in which LightGBM and XGBoost keep a libsvm file's groups and weights."""

import re
from collections.abc import Callable, Collection

GROUPS, WEIGHTS = (".query", ".group"), ".weight"
_COMPRESSION = re.compile(r"(?i)\.(gz|zst|bz2)$")
_SIDE_FILE = re.compile(r".*\.(query|group|weight)(?i:\.(gz|zst|bz2))?")


def without_compression(name: str) -> str:
    return _COMPRESSION.sub("", name)


def side_files_of(name: str, exists: Callable[[str], bool]) -> dict[str, str]:
    """Find a file's side files, by suffix. Those of `a.gz` may or may not be compressed."""
    bare, found = without_compression(name), {}
    for suffix in (*GROUPS, WEIGHTS):
        names = dict.fromkeys([name + suffix, bare + suffix, bare + suffix + name[len(bare) :]])
        if side := next(filter(exists, names), None):
            found[suffix] = side
    return found


def side_files_among(names: Collection[str]) -> dict[str, Collection[str]]:
    """Map each name that has side files among `names` to those side files."""
    if not (sides := set(filter(_SIDE_FILE.fullmatch, names))):
        return {}
    found = {name: side_files_of(name, sides.__contains__).values() for name in names}
    return {name: its for name, its in found.items() if its}
