"""Plans a user's own loss and metric: reads their source, and refuses what cannot work."""
