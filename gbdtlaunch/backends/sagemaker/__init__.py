"""The SageMaker backend, through boto3: AWS's built-in algorithm, or our worker in its image."""
