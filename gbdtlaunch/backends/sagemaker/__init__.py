"""The SageMaker backend: AWS's built-in XGBoost algorithm, through boto3."""
