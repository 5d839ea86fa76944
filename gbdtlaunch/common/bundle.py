"""Build a bundle: the source code, and any other files, that another machine needs to run a job.

    code = Bundle.of_package("gbdtlaunch.runtime", renamed="worker") | {"job.json": settings}
    storage.write("sourcedir.tar.gz", code.tar_gz())

The same files always give the same archive and digest, whatever their order, dates or owners.
"""

import ast
import gzip
import hashlib
import io
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path

_MODIFIED = 10**9  # The image builds a wheel from the archive, and a wheel has no date before 1980.


@dataclass(frozen=True)
class Bundle:
    """The content of each file, by its path in the archive."""

    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @classmethod
    def of_package(cls, name: str, renamed: str | None = None) -> "Bundle":
        """Bundle every module of an installed package, at any depth.

        It is imported from the bundle as `renamed`, or else as the last part of `name`.
        """
        folder, top = _origin(name).parent, renamed or name.rpartition(".")[2]
        return cls._of_sources(list(folder.rglob("*.py")), folder).within(top)

    @classmethod
    def of_imports(cls, module: str, renamed: str | None = None) -> "Bundle":
        """Bundle a module, and every module of its top-level package that it may import.

        Imports inside functions count. Those under `if TYPE_CHECKING:` do not.
        """
        top = module.partition(".")[0]
        folder = _origin(top).parent
        sources: dict[str, Path] = {}
        pending = [module]
        while pending:
            name = pending.pop()
            if name in sources or not (source := _source_file(name, top, folder)):
                continue
            sources[name] = source
            package = name if source.name == "__init__.py" else name.rpartition(".")[0]
            pending += accumulate(package.split("."), "{}.{}".format)  # Python runs these first
            pending += _imported_names(ast.parse(source.read_bytes()), package)
        return cls._of_sources(list(sources.values()), folder).within(renamed or top)

    @classmethod
    def _of_sources(cls, sources: list[Path], folder: Path) -> "Bundle":
        return cls({path.relative_to(folder).as_posix(): path.read_bytes() for path in sources})

    def __or__(self, more: "Bundle | Mapping[str, bytes]") -> "Bundle":
        return Bundle({**self.files, **(more.files if isinstance(more, Bundle) else more)})

    def within(self, folder: str) -> "Bundle":
        return Bundle({f"{folder}/{name}": content for name, content in self.files.items()})

    def digest(self) -> str:
        """A short hash of the files' names and content."""
        return hashlib.sha256(self.zip()).hexdigest()[:8]

    def tar_gz(self) -> bytes:
        """The archive that SageMaker takes, both for code and for models."""
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
            for name, content in sorted(self.files.items()):
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(content), _MODIFIED
                archive.addfile(member, io.BytesIO(content))
        return gzip.compress(buffer.getvalue(), mtime=0)

    def zip(self) -> bytes:
        """An archive that Python imports from when it is on PYTHONPATH."""
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, content in sorted(self.files.items()):
                member = zipfile.ZipInfo(name)
                member.create_system = 3  # Unix; the default depends on this machine
                archive.writestr(member, content)
        return buffer.getvalue()


def _origin(name: str) -> Path:
    spec = find_spec(name)
    if not (spec and spec.origin):
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    return Path(spec.origin)


def _source_file(name: str, top: str, folder: Path) -> Path | None:
    """The file of a module of the package `top`. None for any other name, such as a function's."""
    first, *rest = name.split(".")
    path = folder.joinpath(*rest)
    candidates = [path / "__init__.py", path.with_name(f"{path.name}.py")] if first == top else []
    # A file system that ignores case would take the class `Model` for the module `model`.
    return next((each for each in candidates if each in each.parent.glob("*.py")), None)


def _imported_names(node: ast.AST, package: str) -> Iterator[str]:
    """The absolute name of everything that the code imports, whether or not it is a module."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), package)
        yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
    else:
        children: list[ast.AST] = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            children = list(node.orelse)
        for child in children:
            yield from _imported_names(child, package)
