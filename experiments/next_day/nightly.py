"""Train, compare, promote and score: `python nightly.py DAY STORE`, in the log's folder."""

import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

import gbdtlaunch

WINDOW = 56  # days to train on
MARGIN = 0.01  # the most log loss that a new model may give up


def retrain(today: date, store: str) -> bool:
    yesterday = str(today - timedelta(1))
    outcomes = f"landed/{yesterday}.csv"
    days = sorted(day for day in Path("accepted").glob("*.csv") if day.stem < yesterday)
    run = gbdtlaunch.train(
        days[-WINDOW:],
        name=f"late-{today}",
        to=store,
        label="late",
        types={"flight": "target", "plane": "count"},
        min_count=100,
        split_by="scheduled",
        validation=0.05,
        drop="scheduled",
        threshold="recall=0.5",
        rounds=60,
        params={"eta": 0.1, "max_depth": 4},
    )
    in_use = {model.name: model.run for model in gbdtlaunch.models(to=store)}.get("production")
    if in_use == run.id:  # a retry must not replace the report with a model against itself
        print(f"{run.id} is @production already.")
        return True
    found = gbdtlaunch.evaluate(
        run,
        outcomes,
        against="@production" if in_use else None,
        metric="logloss",
        by="origin",
        report=f"reports/{today}.html",
        to=store,
    )
    print(found)
    # Drift does not look at labels. Wrong ones show as a model that is no better than chance.
    if found.drifted or (found.against or found.scores).get("auc", 0) <= 0.5:
        print(f"Not promoted: the data of {yesterday} looks wrong, and will not be trained on.")
        return False
    shutil.copy(outcomes, "accepted/part")  # so that a kill cannot leave half a day there
    Path("accepted/part").replace(f"accepted/{yesterday}.csv")
    if in_use and (found.improvement.low is None or found.improvement.low <= -MARGIN):
        print(f"Not promoted: a loss of {MARGIN} has not been ruled out.")
        return False
    print(gbdtlaunch.promote(run, "production", to=store))
    return True


def night(today: date, store: str) -> int:
    try:
        is_promoted = retrain(today, store)
    finally:  # the day needs its scores, whatever became of the new model
        scores = gbdtlaunch.predict(
            "@production",
            f"scheduled/{today}.csv",
            carry=["scheduled", "flight"],
            out=f"scores/{today}.csv",
            to=store,
        )
    return 0 if is_promoted and not scores.drifted else 3


if __name__ == "__main__":
    sys.exit(night(date.fromisoformat(sys.argv[1]), sys.argv[2]))
