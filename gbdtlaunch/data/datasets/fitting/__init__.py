"""What is fitted on the training rows alone: classes, categories and the encodings of ids."""
