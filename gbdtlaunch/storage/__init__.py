"""Where things are kept, and how they are written and read back."""
