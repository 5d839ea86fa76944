"""A user's own loss and metric, as a job carries and calls them."""
