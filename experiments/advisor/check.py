"""Predict first, then run: `sudo python -m experiments.advisor.check [fitting|resume|summary]`.

Every case gets an empty workspace, so no run calibrates its prediction. One and two workers run
on Dask, in network namespaces with limited links, each with a core of its own. Four and eight
share the cores, and count for memory and traffic alone. Each case is divided by row, by class
if it has several, and among four experts. It takes about 45 minutes, and `resume` goes on after
the cases that an interrupted check finished.
"""

import argparse
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import gbdtlaunch
from experiments.advisor.cases import FITTING, HELD_OUT, Case
from experiments.harness.timing import ROOT, SCRATCH, judge
from tests.hosts import HUB_IP, Host, dask_cluster, enter_hub, hosts

GBITS, EXPERTS = (0.5, 1.25, 5.0), 4
RESULTS = ROOT / "results/advisor.csv"
FIGURES = ("seconds", "startup_seconds", "load_seconds", "train_seconds")


def check(case: Case, folder: Path, scheduler: str, links: list[Host]) -> Iterator[dict]:
    os.environ["GBDTLAUNCH_HOME"] = str(folder)
    case.write(table := folder / "table.csv")
    dataset = gbdtlaunch.shard(table, shards=8, task=case.task, validation=case.validation)
    table.unlink()
    job = {"rounds": case.rounds, "params": case.params, "threads": 1}
    on_dask = {"backend": "dask", "scheduler": scheduler}

    def advise(counts: list[int], gbit: float | None, **division: object) -> tuple:
        where = on_dask | {"bandwidth": gbit} if gbit else {}
        asked = job | where | division
        return gbit, asked, gbdtlaunch.advise(dataset, instances=counts, **asked)

    mixture = {"experts": EXPERTS, "gate": "uniform" if (case.seed or 0) % 3 == 1 else "learned"}
    advices = [advise([1, 2], gbit) for gbit in GBITS] + [advise([4, 8], None)]
    advices += [advise([2], GBITS[1], **mixture), advise([4], None, **mixture)]

    for gbit, asked, advice in advices:
        for host in links if gbit else []:
            host.limit(gbit)
        for option in advice.options:
            if (instances := option["instances"]) == 1 and gbit != GBITS[0]:
                continue  # one worker uses no link
            if option["experts"] != asked.get("experts"):
                continue  # listed only for comparison
            division = {"instances": instances, "distribution": option["distribution"]}
            shutil.rmtree(folder / "cache", ignore_errors=True)  # as when it was predicted
            run = gbdtlaunch.train(dataset, **division, **asked).to_dict()
            measured = dict(zip(FIGURES, run["seconds"].values(), strict=True))
            for name in ("peak_memory_bytes", "sent_bytes"):
                measured[name] = max(worker[name] for worker in run["workers"])
            yield {
                "case": case.name,
                "rounds": case.rounds,
                "divided": "experts" if option["experts"] else option["distribution"],
                "gate": asked.get("gate"),
                "instances": instances,
                "gbit": gbit,
                "is_recommended": division.items() <= advice.recommendation.items(),
                "probe_seconds": round(advice.to_dict()["probe_seconds"], 1),
                **{name: round(value, 2) for name, value in measured.items()},
                **{f"predicted_{name}": round(option[name], 2) for name in measured},
            }


def run_cases(cases: list[Case], results: Path, keep: Path | None) -> None:
    """With `keep`, the workspaces stay, so that other constants can be tried on the same runs."""
    rows = pd.read_csv(results).to_dict("records") if results.exists() else []
    finished = {row["case"] for row in rows}
    with hosts(2) as links, dask_cluster(links, HUB_IP) as scheduler:
        for case in (case for case in cases if case.name not in finished):
            with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
                home = keep / str(case.seed) if keep else Path(folder)
                home.mkdir(parents=True, exist_ok=True)
                rows += check(case, home, scheduler, links)
            pd.DataFrame(rows).to_csv(results, index=False)
            print(case.name, flush=True)


def errors(name: str, runs: pd.DataFrame, target: float) -> pd.Series:
    error = runs[f"predicted_{name}"] / runs[name] - 1
    print(f"{name}, {len(runs)} runs; the extremes:")
    for at in (error.idxmin(), error.idxmax()):
        print(f"  {error[at]:+.1%}  {runs.case[at]}, on {runs.instances[at]}")
    judge("median error in percent", 100 * error.abs().median(), target)
    return error


def summarise(results: Path) -> None:
    runs = pd.read_csv(results)
    for divided, alike in runs.groupby("divided", sort=False):
        print(f"\nDivided: {divided}")
        once = alike.drop_duplicates(["case", "instances"])
        judge("lowest, percent under", -100 * errors("peak_memory_bytes", once, 10).min(), 10)
        errors("sent_bytes", once[once.instances > 1], 15)
        errors("seconds", alike[alike.gbit.notna()], 15)

    timed = runs[runs.gbit.notna() & (runs.divided != "experts")]
    alone = timed[timed.instances == 1].set_index("case").seconds
    regrets, gains = {}, 0
    for (case, gbit), pairs in timed[timed.instances == 2].groupby(["case", "gbit"]):
        chosen = min(pairs.seconds[pairs.is_recommended], default=alone[case])
        regrets[f"{case} at {gbit} Gbit/s"] = chosen / min(alone[case], *pairs.seconds)
        gains += pairs.seconds.min() < alone[case]
    regret = pd.Series(regrets)
    print(
        f"\nThe count and the way, {len(regret)} choices. Two were faster in {gains}; "
        f"the worst took {regret.max():.2f} times the best ({regret.idxmax()})."
    )
    judge("percent of choices over 10% slower than the best", 100 * (regret > 1.1).mean(), 10)
    judge("longest probe in seconds", runs.probe_seconds.max(), 30)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=["fitting", "resume", "summary"])
    parser.add_argument("--first", type=int, help="run only this many cases")
    arguments = parser.parse_args()
    task = arguments.task
    results = SCRATCH / "fitting.csv" if task == "fitting" else RESULTS
    if task != "summary":
        enter_hub()
        logging.disable(logging.WARNING)
        SCRATCH.mkdir(parents=True, exist_ok=True)
        cases, keep = (FITTING, SCRATCH / "fitting") if task == "fitting" else (HELD_OUT, None)
        if task != "resume":
            results.unlink(missing_ok=True)
        run_cases(cases[: arguments.first], results, keep)
    summarise(results)
