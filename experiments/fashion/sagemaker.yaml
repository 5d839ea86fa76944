# The study as AWS published it. Add --stack NAME; and --distribution replicated --factors 1 for
# its first experiment, without sharding.
extends: study.yaml
model:
  params:
    tree_method: approx
cluster:
  backend: sagemaker
  instance_type: ml.m5.xlarge
  image_version: 1.5-1
sweep:
  instances: [1, 2, 4, 8]
  factors: [1, 2, 4, 8]
