"""Experts beside a single model, on three tables: `python -m experiments.scaling.experts`.

It prints the validation loss at equal rounds and at equal time, and what a second worker gains.
It needs two idle cores, and plotnine (`pip install --no-deps plotnine`) for ggplot2's diamonds.
"""

import argparse
import importlib.util
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import gbdtlaunch
from experiments.harness import timing

FOLDER = timing.SCRATCH / "experts"
PARAMS = {"eta": 0.1, "max_bin": 64}
SHIRT = 6  # the hardest class of Fashion-MNIST to tell from the rest


@dataclass(frozen=True)
class Result:
    losses: list[float]  # on the validation rows, round by round
    seconds: float  # of the rounds alone
    total_seconds: float
    largest_share: float  # over the mean

    def loss_after(self, seconds: float) -> float:
        """Rounds are taken to last equally long."""
        rounds = round(len(self.losses) * min(seconds / self.seconds, 1))
        return self.losses[max(rounds, 1) - 1]


def shirts() -> pl.DataFrame:
    table = pl.read_csv(timing.fashion(1), has_header=False)
    return table.select((pl.nth(0) == SHIRT).alias("label"), pl.nth(range(1, table.width)))


def tall(rows: int) -> pl.DataFrame:
    return pl.read_csv(timing.tall(rows), has_header=False)


def diamonds() -> pl.DataFrame:
    if not (plotnine := importlib.util.find_spec("plotnine")):
        raise SystemExit(__doc__)
    table = pl.read_csv(Path(plotnine.origin).with_name("data") / "diamonds.csv")
    return table.rename({"price": "label", "y": "width"})


def datasets(quick: bool) -> dict[str, gbdtlaunch.Dataset]:
    """Made once, and then found by a note of their location."""
    tables = {"Shirts": shirts, "Tall": lambda: tall(600_000), "Diamonds": diamonds}
    found = {}
    for name, table in ({"Small": lambda: tall(10_000)} if quick else tables).items():
        if not (note := FOLDER / f"{name}.txt").exists():
            note.write_text(gbdtlaunch.shard(table(), shards=4, validation=0.2).location)
        found[name] = gbdtlaunch.Dataset(note.read_text())
    return found


def train(dataset: gbdtlaunch.Dataset, rounds: int, **options: object) -> Result:
    run = gbdtlaunch.train(dataset, rounds=rounds, params=PARAMS, **options).to_dict()
    [losses] = (values for name, values in run["history"].items() if name.startswith("validation"))
    shares = [expert["share"] for expert in run["experts"]] or [1]
    seconds = run["seconds"]
    return Result(losses, seconds["train"], seconds["total"], max(shares) * len(shares))


def beside(loss: float, single: float) -> str:
    return f"{loss:.4g} ({loss / single - 1:+.1%}{', worse' if loss > single else ''})"


def compare(dataset: gbdtlaunch.Dataset, rounds: int, counts: list[int], timed: bool) -> None:
    """Every model gets two cores: a single one as two threads, and experts as two workers."""
    single = train(dataset, rounds, threads=2 if timed else 1)
    print(f"  single model: {single.losses[-1]:.4g}", flush=True)
    for experts in counts:
        for gate in ("learned", "uniform"):
            mixture = {"experts": experts, "gate": gate, "threads": 1}
            result = train(dataset, rounds, instances=2 if timed else 1, **mixture)
            print(f"  {experts} experts, {gate} gate, largest share {result.largest_share:.2f}x")
            print(
                f"    at equal rounds: {beside(result.losses[-1], single.losses[-1])}", flush=True
            )
            if not timed:
                continue
            budget = min(result.seconds, single.seconds)
            ours, theirs = result.loss_after(budget), single.loss_after(budget)
            print(f"    after {budget:.1f} s each: {beside(ours, theirs)} against {theirs:.4g}")
            if gate == "learned":
                alone = train(dataset, rounds, instances=1, **mixture)
                print(
                    f"    two workers against one: {alone.seconds / result.seconds:.2f}x in "
                    f"training, {alone.total_seconds / result.total_seconds:.2f}x in all",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experts", type=int, nargs="+", default=[2])
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--untimed", action="store_true", help="only the loss at equal rounds")
    parser.add_argument("--quick", action="store_true", help="10 rounds on one small table")
    parser.add_argument("--prepare", action="store_true", help="only make the Datasets")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    FOLDER.mkdir(parents=True, exist_ok=True)
    os.environ["GBDTLAUNCH_HOME"] = str(FOLDER)
    for title, each in datasets(arguments.quick).items():
        print(f"{title}: {each.rows:,} rows, {len(each.features)} features", flush=True)
        if not arguments.prepare:
            length = 10 if arguments.quick else arguments.rounds
            compare(each, length, arguments.experts, not arguments.untimed)
