"""Models for SageMaker's endpoints and transform jobs."""
