"""What a worker does: load, boost, checkpoint and save."""
