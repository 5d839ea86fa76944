# Without sharding: every instance gets all the rows.
extends: local.yaml
cluster:
  distribution: replicated
sweep:
  instances: [1, 2]
  factors: [1]
