"""A job's logs and host metrics."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ....common.aws import Account, AwsError, translate_aws_errors

_NAMESPACE = "/aws/sagemaker/TrainingJobs"  # of the metrics, and the name of the log group
_MAX_QUERIES = 500
_STATISTICS = {"MemoryUtilization": "Maximum", "CPUUtilization": "Average"}


class Line(NamedTuple):
    rank: int  # of the host, from 0
    text: str
    time: float  # seconds since 1970


class Logs:
    """Reads each log stream from where the last read ended. A restarted host has several."""

    def __init__(self, account: Account, job: str) -> None:
        self._account, self._job = account, job
        self._tokens: dict[str, str] = {}
        self.lines: list[Line] = []

    def read(self, only_rank: int | None = None) -> list[Line]:
        try:
            with translate_aws_errors(f"the logs of {self._job}"):
                client = self._account.client("logs", self._account.region)
                for rank, stream in self._streams(client):
                    if only_rank in (None, rank):
                        self._read_stream(client, rank, stream)
        except AwsError as error:
            if error.code != "ResourceNotFoundException":  # an account's first job makes the group
                raise
        return self.lines

    def _streams(self, client: Any) -> Iterator[tuple[int, str]]:
        pages = client.get_paginator("describe_log_streams").paginate(
            logGroupName=_NAMESPACE, logStreamNamePrefix=f"{self._job}/"
        )
        for name in sorted(pages.search("logStreams[].logStreamName")):
            if host := re.search(r"/algo-(\d+)", name):
                yield int(host[1]) - 1, name

    def _read_stream(self, client: Any, rank: int, stream: str) -> None:
        """Read until CloudWatch returns the token that was sent. Earlier pages may be empty."""
        while True:
            sent = self._tokens.get(stream)
            page = client.get_log_events(
                logGroupName=_NAMESPACE,
                logStreamName=stream,
                startFromHead=True,
                **({"nextToken": sent} if sent else {}),
            )
            for event in page["events"]:
                written = event["timestamp"] / 1000
                self.lines += [Line(rank, text, written) for text in event["message"].splitlines()]
            self._tokens[stream] = page["nextForwardToken"]
            if page["nextForwardToken"] == sent:
                return


def host_samples(
    account: Account, job: str, hosts: int, start: datetime, end: datetime
) -> dict[tuple[int, str], list[float]]:
    """One sample a minute, in percent, by rank and metric. A short job may have none."""
    series = [(rank, metric) for rank in range(hosts) for metric in _STATISTICS]
    queries = [
        {
            "Id": f"q{number}",
            "MetricStat": {
                "Metric": {
                    "Namespace": _NAMESPACE,
                    "MetricName": metric,
                    "Dimensions": [{"Name": "Host", "Value": f"{job}/algo-{rank + 1}"}],
                },
                "Period": _period(start),
                "Stat": _STATISTICS[metric],
            },
        }
        for number, (rank, metric) in enumerate(series)
    ]
    samples: dict[tuple[int, str], list[float]] = defaultdict(list)
    margin = timedelta(minutes=2)
    with translate_aws_errors(f"the metrics of {job}"):
        paginator = account.client("cloudwatch", account.region).get_paginator("get_metric_data")
        for first in range(0, len(queries), _MAX_QUERIES):
            batch = queries[first : first + _MAX_QUERIES]
            for page in paginator.paginate(
                MetricDataQueries=batch, StartTime=start - margin, EndTime=end + margin
            ):
                for result in page["MetricDataResults"]:
                    if (code := result.get("StatusCode")) in ("Forbidden", "InternalError"):
                        raise AwsError(f"CloudWatch answered {code}", job, "Try again later.")
                    samples[series[int(result["Id"][1:])]] += result["Values"]
    return samples


def _period(start: datetime) -> int:
    """The finest period that CloudWatch still keeps. A finer one would return no samples."""
    days = (datetime.now(start.tzinfo) - start).days
    return 60 if days < 14 else 300 if days < 62 else 3600
