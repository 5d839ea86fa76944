"""List folders through symbolic links, without looping or visiting one twice."""

import glob
import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

Notify = Callable[[str], None]


def walk(top: Path, hidden: tuple[str, ...], notify: Notify) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under `top`, with its files. Names that start with `hidden` are left out."""
    # A link to a folder above `top` is a loop too, and would bring in the neighbours of `top`.
    seen = set(top.resolve().parents)
    pending = deque([top])
    while pending:
        folder = pending.popleft()
        if (target := folder.resolve()) in seen:
            notify(f"{folder} leads to {target} again, and is not followed.")
            continue
        seen.add(target)
        files = []
        for path in sorted(p for p in folder.iterdir() if not p.name.startswith(hidden)):
            if path.is_file():
                files.append(path)
            elif not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
                notify(f"{path} is not read: it is a broken link, or no readable file or folder.")
            elif path.is_symlink():
                pending.append(path)  # links go last, so that a folder keeps its own name
            else:
                pending.appendleft(path)
        yield folder, files


def matches(pattern: str, notify: Notify) -> Iterator[str]:
    """Like `glob.glob`, but `**` does not follow a loop of symbolic links."""
    parts = Path(pattern).parts
    if "**" not in parts:
        yield from glob.glob(pattern)  # noqa: PTH207
        return
    split = parts.index("**")
    rest = parts[split + 1 :] or ("*",)
    for top in filter(Path.is_dir, map(Path, matches(str(Path(*parts[:split])), notify))):
        for folder, _ in walk(top, (".",), notify):
            yield from matches(str(Path(glob.escape(str(folder)), *rest)), notify)
