#!/bin/sh
# From an event log to the next day's scores. Run it in the folder that flight_log.py wrote.
set -eu

run_id() { sed -n 's/^  "run": "\(.*\)",$/\1/p'; }

# Now and then: train on the history, and stop when its latest tenth no longer improves.
base=$(gbdtlaunch train history.csv --label late \
    --split-by scheduled --validation 0.1 --drop scheduled \
    --type flight=target --type plane=count --min-count 100 \
    --rounds 300 -p eta=0.1 -p early_stopping_rounds=20 --json | run_id)

# Every night: add a few rounds on what has happened since, and score the coming day.
fresh=$(gbdtlaunch train last-week.csv --from "$base" --rounds 5 --json | run_id)
gbdtlaunch predict "$fresh" today.csv --carry scheduled,flight --out scores.csv
