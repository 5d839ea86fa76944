"""Which permissions a call needs, and whether a policy grants them."""

from fnmatch import fnmatchcase

ACCOUNT = "us-east-1:123456789012"
S3_ACTIONS = {
    "HeadBucket": "ListBucket",
    "ListObjectsV2": "ListBucket",
    "ListMultipartUploads": "ListBucketMultipartUploads",
    "HeadObject": "GetObject",
    "ListParts": "ListMultipartUploadParts",
    "DeleteObjects": "DeleteObject",
    **dict.fromkeys(
        ["CopyObject", "CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"],
        "PutObject",
    ),
}


def needs(service, operation, arguments, stack_id):
    """Pairs of action and resource."""
    if service == "s3":
        bucket = f"arn:aws:s3:::{arguments['Bucket']}"
        keys = [each["Key"] for each in arguments.get("Delete", {}).get("Objects", [])]
        keys += [arguments["Key"]] if "Key" in arguments else []
        for resource in [f"{bucket}/{key}" for key in keys] or [bucket]:
            yield f"s3:{S3_ACTIONS.get(operation, operation)}", resource
        if source := arguments.get("CopySource"):
            yield "s3:GetObject", f"arn:aws:s3:::{source['Bucket']}/{source['Key']}"
    elif name := arguments.get("TrainingJobName"):
        job = f"arn:aws:sagemaker:{ACCOUNT}:training-job/{name}"
        yield f"sagemaker:{operation}", job
        if operation == "CreateTrainingJob":
            yield from [("sagemaker:AddTags", job), ("iam:PassRole", arguments["RoleArn"])]
    elif group := arguments.get("logGroupName"):
        stream = arguments.get("logStreamName", "")
        yield f"logs:{operation}", f"arn:aws:logs:{ACCOUNT}:log-group:{group}:log-stream:{stream}"
    elif role := arguments.get("RoleName"):
        yield f"iam:{operation}", f"arn:aws:iam::123456789012:role/{role}"
    elif service == "cloudformation":
        yield f"cloudformation:{operation}", stack_id
    elif service != "sts":  # anyone may ask who they are
        yield f"{service.replace('-', '')}:{operation}", "*"


def listed(value):
    return value if isinstance(value, list) else [value]


def grants(policy, action, resource):
    return any(
        action in listed(statement["Action"])
        and any(fnmatchcase(resource, pattern) for pattern in listed(statement["Resource"]))
        for statement in policy["Statement"]
    )
