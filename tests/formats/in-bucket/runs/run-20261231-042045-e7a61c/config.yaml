version: 1
data:
  source: s3://gbdt-bucket-ry5b34oj0ix2/datasets/22cca9a753a880bc
  to: s3://gbdt-bucket-ry5b34oj0ix2
model:
  rounds: 2
  params:
    objective: binary:logistic
    tree_method: hist
    seed_per_iteration: true
    eval_metric: [logloss]
cluster:
  role: arn:aws:iam::123456789012:role/gbdt-ExecutionRole-0RBTTXR7BQ05
  instance_type: ml.m5.xlarge
  image_version: 3.2-0
  mode: builtin
  backend: sagemaker
  instances: 1
  factor: 1
  distribution: sharded
  max_runtime: 14400
  region: us-east-1
  stack: gbdt
provenance:
  dataset: 22cca9a753a880bc
  location: s3://gbdt-bucket-ry5b34oj0ix2/datasets/22cca9a753a880bc
  recipe:
    shards: 1
    source: ['s3://gbdt-bucket-ry5b34oj0ix2/tables/data.csv']
    task: binary
    earlier_classes: [0, 1]
    earlier_calendars: null
  instances: [1]
  versions:
    gbdtlaunch: 0.1.0
    xgboost: 3.2.0
    numpy: 2.4.6
    pyarrow: 27.0.0
    polars: 2.2.0
    python: 3.11.7
  machine: Linux x86_64, 2 cores, 23.5 GiB
  derived: [max_runtime]
