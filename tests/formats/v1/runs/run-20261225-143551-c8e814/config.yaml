version: 1
data:
  source: /example/.gbdtlaunch/datasets/273de99dca21f6c3
model:
  rounds: 2
  params:
    objective: binary:logistic
    tree_method: hist
    seed_per_iteration: true
    eval_metric:
    - logloss
cluster:
  backend: local
  instances: 2
  threads: 1
  factor: 1
  distribution: sharded
provenance:
  dataset: 273de99dca21f6c3
  location: /example/.gbdtlaunch/datasets/273de99dca21f6c3
  recipe:
    shards: 2
    bad_rows: skip
    validation: 0.25
    source:
    - /example/t.csv
    task: binary
  instances:
  - 2
  versions:
    gbdtlaunch: 0.1.0
    xgboost: 3.2.0
    numpy: 2.4.6
    pyarrow: 27.0.0
    polars: 2.2.0
    python: 3.11.7
  machine: Linux x86_64, 2 cores, 23.5 GiB
  derived:
  - threads
