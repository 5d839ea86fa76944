"""Train under a cap that the usual path cannot meet.

    python -m experiments.scaling.larger_than_memory

The cap is Linux's limit on a process's data segment, which needs no root.
"""

import json
import os
import resource
import subprocess
import tempfile

from experiments.harness.timing import GBDTLAUNCH, MB, SCRATCH, fashion

CAP_MB, COPIES = 800, 8


def train(*options: str, capped: bool) -> None:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (int(CAP_MB * MB),) * 2)

    job = ["--factor", str(COPIES), "--rounds", "2", "-p", "max_bin=32", "--threads", "1", "--json"]
    done = subprocess.run(
        [GBDTLAUNCH, "train", *job, *options],
        capture_output=True,
        preexec_fn=cap if capped else None,
    )
    found = json.loads(done.stdout)
    print(f"{'Capped' if capped else 'No cap'} {' '.join(options)}")
    if found.get("state") == "completed":
        [worker] = found["workers"]
        peak = worker["peak_memory_bytes"] / MB
        print(f"  peak {peak:.0f} MB, {worker['cpu_seconds']:.0f} s of CPU, {found['metrics']}")
    else:
        print(" ", found.get("reason") or found["error"]["cause"])


if __name__ == "__main__":
    SCRATCH.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as home:
        os.environ["GBDTLAUNCH_HOME"] = home
        subprocess.run([GBDTLAUNCH, "shard", fashion(1)], check=True, capture_output=True)
        train(capped=True)
        train("--ignore-memory", capped=True)
        train("--external-memory", capped=True)
        train(capped=False)
