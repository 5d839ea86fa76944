"""What the user asks for, as a typed and frozen spec."""
