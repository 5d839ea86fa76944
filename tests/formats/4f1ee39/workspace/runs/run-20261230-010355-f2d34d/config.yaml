version: 1
data:
  source: /example/workspace/datasets/6df6c676da6eef6d
model:
  rounds: 8
  params:
    objective: rank:ndcg
    max_depth: 3
    min_child_weight: 0.0
    tree_method: hist
    seed_per_iteration: true
    eval_metric: [ndcg]
cluster:
  backend: local
  instances: 1
  threads: 1
  factor: 1
  distribution: sharded
  retries: 1
provenance:
  dataset: 6df6c676da6eef6d
  location: /example/workspace/datasets/6df6c676da6eef6d
  recipe:
    shards: 2
    weight: weight
    group: query
    validation: 0.2
    source: [/example/tables/queries.csv]
    task: ranking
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
