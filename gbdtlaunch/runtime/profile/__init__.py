"""The profile of inputs and predictions that a model keeps, and how a table is compared with it."""
