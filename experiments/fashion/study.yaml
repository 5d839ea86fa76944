# yaml-language-server: $schema=../../docs/config.schema.json
# What every form of the study shares. `python ../tables/fashion_mnist.py .` writes the two tables.
data:
  source: data.csv
  validation: test.csv
  shards: 8
model:
  rounds: 100
  params:
    objective: multi:softmax
    num_class: 10
    max_depth: 6
    eta: 0.11764087266272522
    gamma: 0.43319156621549954
    alpha: 0
    lambda: 37.547406128070286
    min_child_weight: 5.076838893848415
    max_delta_step: 10
    subsample: 0.8915771964367318
    colsample_bytree: 0.8040025839325579
    colsample_bylevel: 0.4083530569296091
