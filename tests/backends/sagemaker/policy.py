"""Which permissions a call needs, and whether a policy grants them."""

import ast
import json
from fnmatch import fnmatchcase

ACCOUNT = "us-east-1:123456789012"
TO_SAGEMAKER = {"StringEquals": {"iam:PassedToService": "sagemaker.amazonaws.com"}}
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
HOSTED = {"EndpointName": "endpoint", "EndpointConfigName": "endpoint-config", "ModelName": "model"}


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
    elif HOSTED.keys() & arguments.keys():
        named = [f"{kind}/{arguments[key]}" for key, kind in HOSTED.items() if key in arguments]
        resources = [f"arn:aws:sagemaker:{ACCOUNT}:{name.lower()}" for name in named]
        yield from ((f"sagemaker:{operation}", resource) for resource in resources)
        if "Tags" in arguments:
            yield "sagemaker:AddTags", resources[0]
        if operation == "CreateModel":
            yield "iam:PassRole", arguments["ExecutionRoleArn"]
    elif service == "athena":
        workgroup = arguments.get("WorkGroup", "of-the-query")
        yield f"athena:{operation}", f"arn:aws:athena:{ACCOUNT}:workgroup/{workgroup}"
    elif operation == "ListTags":
        yield "sagemaker:ListTags", arguments["ResourceArn"]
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


def matches(text, patterns):
    return any(fnmatchcase(text, pattern) for pattern in listed(patterns))


def grants(policy, action, resource):
    """Of all conditions, our calls meet only that a role is passed to SageMaker."""
    return any(
        statement["Effect"] == "Allow"
        and matches(action, statement["Action"])
        and matches(resource, statement.get("Resource", "*"))
        and not matches(resource, statement.get("NotResource", []))
        and statement.get("Condition", TO_SAGEMAKER) == TO_SAGEMAKER
        for statement in policy["Statement"]
    )


def role_policy(iam, role):
    """The inline policy of a stack's role, which moto gives as Python prints it."""
    name = role.rpartition("/")[2]
    [policy] = iam.list_role_policies(RoleName=name)["PolicyNames"]
    stored = iam.get_role_policy(RoleName=name, PolicyName=policy)["PolicyDocument"]
    return ast.literal_eval(str(stored))


def studio_policy():
    """AWS's AmazonSageMakerFullAccess, which Studio's roles usually have."""
    from moto.iam.aws_managed_policies import aws_managed_policies_data

    return json.loads(aws_managed_policies_data)["AmazonSageMakerFullAccess"]["Document"]
