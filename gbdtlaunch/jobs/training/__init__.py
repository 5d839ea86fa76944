"""What a training job is made of: its spec, hyperparameters, parent and search."""
