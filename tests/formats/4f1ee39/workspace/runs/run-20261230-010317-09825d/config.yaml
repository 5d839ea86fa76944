version: 1
data:
  source: /example/workspace/datasets/4b7ce75088d7c7eb
model:
  rounds: 8
  params:
    objective: binary:logistic
    max_depth: 3
    min_child_weight: 0.0
    tree_method: hist
    seed_per_iteration: true
    eval_metric: [logloss]
cluster:
  backend: local
  instances: 1
  threads: 1
  factor: 1
  distribution: sharded
provenance:
  dataset: 4b7ce75088d7c7eb
  location: /example/workspace/datasets/4b7ce75088d7c7eb
  recipe:
    shards: 2
    validation: 0.2
    source: [/example/tables/fraud.csv]
    task: binary
  instances: [1]
  versions:
    gbdtlaunch: 0.1.0
    xgboost: 3.2.0
    numpy: 2.4.6
    pyarrow: 27.0.0
    polars: 2.2.0
    python: 3.11.7
  machine: Linux x86_64, 2 cores, 23.5 GiB
  derived: []
