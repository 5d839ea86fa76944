version: 1
data:
  source: /example/workspace/datasets/a466c2203802e70d
  to: s3://example-bucket-75181245zruj
model:
  rounds: 8
  params:
    objective: multi:softprob
    max_depth: 3
    tree_method: hist
    seed_per_iteration: true
    eval_metric: [mlogloss]
    num_class: 3
cluster:
  role: arn:aws:iam::123456789012:role/example-ExecutionRole-WHA3CG29MKLQ
  instance_type: ml.m5.xlarge
  image_version: 3.2-0
  mode: script
  backend: sagemaker
  instances: 2
  factor: 1
  distribution: sharded
  max_runtime: 14400
  region: us-east-1
  stack: example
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
  derived: [max_runtime]
