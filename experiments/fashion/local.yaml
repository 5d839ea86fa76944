# The same grid, small enough for two cores.
extends: study.yaml
model:
  rounds: 5
  params:
    tree_method: hist
cluster:
  threads: 1
sweep:
  instances: [1, 2, 4, 8]
  factors: [1, 2, 4, 8]
