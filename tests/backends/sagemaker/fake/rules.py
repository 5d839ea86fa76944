"""What CreateTrainingJob refuses, from the API reference."""

import re
from collections.abc import Iterator

TAG_TEXT = r"[\w .:/=+\-@]"


def violations(request) -> Iterator[str]:
    tags, stopping = request.get("Tags", []), request["StoppingCondition"]
    resources, values = request["ResourceConfig"], request.get("HyperParameters", {})
    runtime, wait = stopping["MaxRuntimeInSeconds"], stopping.get("MaxWaitTimeInSeconds", 0)
    spot = request.get("EnableManagedSpotTraining", False)
    name, family = request["TrainingJobName"], resources["InstanceType"].split(".")[1]
    entry_point = request["AlgorithmSpecification"].get("ContainerEntrypoint", [])
    rules = {
        "job name": len(name) <= 63 and re.fullmatch(r"[a-zA-Z0-9](-*[a-zA-Z0-9])*", name),
        "role": re.fullmatch(r"arn:aws[a-z-]*:iam::\d{12}:role/.+", request["RoleArn"]),
        "hyperparameters": len(values) <= 100 and all(len(v) <= 2500 for v in values.values()),
        "tags": len(tags) <= 50
        and all(re.fullmatch(TAG_TEXT + "{1,128}", tag["Key"]) for tag in tags)
        and all(re.fullmatch(TAG_TEXT + "{0,256}", tag["Value"]) for tag in tags),
        "metric definitions": not request["AlgorithmSpecification"].get("MetricDefinitions"),
        "instance count": resources["InstanceCount"] >= 1,
        "volume": 1 <= resources["VolumeSizeInGB"] <= 16_384,
        "volume key": not ("VolumeKmsKeyId" in resources and family in ("g4dn", "g5")),
        "volume key is no alias": "alias/" not in resources.get("VolumeKmsKeyId", ""),
        "runtime": runtime <= 28 * 86_400,
        "spot wait": wait > runtime if spot else not wait,
        "spot checkpoint": wait <= 3600 or "CheckpointConfig" in request,
        "entry point": len(entry_point) <= 100 and all(len(word) <= 256 for word in entry_point),
        "content type": "sagemaker_program" in values
        or entry_point
        or all(
            c.get("ContentType") in ("text/csv", "text/libsvm") for c in request["InputDataConfig"]
        ),
    }
    return (rule for rule, holds in rules.items() if not holds)
