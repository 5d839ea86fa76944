"""Log runs and studies to MLflow. `runs/tracking.py` starts this package as a process."""
