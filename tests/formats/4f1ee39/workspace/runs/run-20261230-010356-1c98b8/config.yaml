version: 1
data:
  source: /example/workspace/datasets/923c88d99ef4144e
model:
  rounds: 8
  params:
    objective: multi:softprob
    max_depth: 3
    min_child_weight: 0.0
    tree_method: hist
    seed_per_iteration: true
    eval_metric: [mlogloss]
    num_class: 3
  from: /example/workspace/runs/run-20261230-010333-fa4dde/model.ubj
cluster:
  backend: local
  instances: 1
  threads: 1
  factor: 1
  distribution: sharded
  retries: 1
provenance:
  dataset: 923c88d99ef4144e
  location: /example/workspace/datasets/923c88d99ef4144e
  recipe:
    shards: 2
    label: label
    task: multiclass
    like: /example/workspace/runs/run-20261230-010333-fa4dde
    validation: 0.2
    source: [/example/tables/visits-new.csv]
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
