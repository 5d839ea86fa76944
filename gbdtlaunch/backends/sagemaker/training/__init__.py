"""Plans a training on SageMaker: its mode, instances, channels and code."""
