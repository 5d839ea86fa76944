"""The program that a remote table job runs: `python -m gbdtlaunch.api.table_host /opt/ml`.

The backend forms a Dask cluster of the job's hosts. This module supplies the work, because the
verbs are in a layer above the backends.
"""

import sys
from pathlib import Path
from typing import Any

from ..backends.sagemaker.tables import host
from ..backends.sagemaker.tables.record import MODEL, Task


def call_verb(task: Task, scheduler: str) -> dict[str, Any]:
    from . import verbs  # only the first host needs them

    options: dict[str, Any] = task.options | {"on": "dask", "scheduler": scheduler}
    if task.verb == "shard":
        return verbs.shard(task.sources, **options).to_dict()
    return verbs.predict(MODEL, task.sources, **options).to_dict()


if __name__ == "__main__":
    sys.exit(host.main(Path(sys.argv[1]), call_verb))
