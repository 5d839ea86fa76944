"""The config that is stored with a run or study."""

from ..store.layout import CONFIG
from ..store.run_store import RunFiles
from .file import dump_config, read_layers
from .layers import Layer
from .spec import Spec


def store_config(files: RunFiles, spec: Spec) -> None:
    files.write(CONFIG, dump_config(spec))


def stored_config(files: RunFiles) -> Layer:
    *_, own = read_layers(files.local_file(CONFIG))
    return own
