version: 1
data:
  source: /example/workspace/datasets/67a210da8901e244
model:
  rounds: 8
  params:
    objective: count:poisson
    max_depth: 3
    min_child_weight: 0.0
    max_bin: 8
    tree_method: hist
    seed_per_iteration: true
    eval_metric: [poisson-nloglik]
cluster:
  backend: local
  instances: 1
  threads: 1
  factor: 1
  distribution: sharded
  retries: 1
provenance:
  dataset: 67a210da8901e244
  location: /example/workspace/datasets/67a210da8901e244
  recipe:
    shards: 2
    shard_format: binary
    task: regression
    weight: weight
    offset: log_years
    validation: 0.2
    source: [/example/tables/claims.csv]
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
