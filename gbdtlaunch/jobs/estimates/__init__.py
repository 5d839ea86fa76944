"""The size of a training, and the memory that it is estimated to need."""
