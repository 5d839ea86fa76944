version: 1
data:
  source: /example/.gbdtlaunch/datasets/80f8a5dd26470ff1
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
