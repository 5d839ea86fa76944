version: 1
data:
  source: /example/workspace/datasets/a466c2203802e70d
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
cluster:
  backend: local
  instances: 2
  threads: 1
  factor: 1
  distribution: classes
  retries: 1
provenance:
  dataset: a466c2203802e70d
  location: /example/workspace/datasets/a466c2203802e70d
  recipe:
    shards: 2
    types:
      user: target
      device: count
    min_count: 6
    validation: 0.2
    source: [/example/tables/visits.csv]
    task: multiclass
  instances: [2]
  versions:
    gbdtlaunch: 0.1.0
    xgboost: 3.2.0
    numpy: 2.4.6
    pyarrow: 27.0.0
    polars: 2.2.0
    python: 3.11.7
  machine: Linux x86_64, 2 cores, 23.5 GiB
  derived: []
