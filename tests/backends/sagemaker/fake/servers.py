"""moto and the fake, on loopback."""

import logging
from contextlib import contextmanager

import boto3
from moto.server import ThreadedMotoServer

from .service import FakeAws

FAKED = ("SAGEMAKER", "PRICING", "SERVICE_QUOTAS", "CLOUDWATCH", "CLOUDWATCH_LOGS")
FAKED += ("SAGEMAKER_RUNTIME", "ATHENA")


@contextmanager
def serving():
    """Gives the variables that point boto3 at them, the fake, and clients of moto."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    moto.start()
    url = f"http://127.0.0.1:{moto.get_host_and_port()[1]}"
    session = boto3.Session("testing", "testing", region_name="us-east-1")
    services = ("s3", "logs", "cloudwatch", "cloudformation", "iam", "kms", "ec2")
    clients = {service: session.client(service, endpoint_url=url) for service in services}
    fake = FakeAws(url, clients)
    endpoints = {f"AWS_ENDPOINT_URL_{service}": fake.url for service in FAKED}
    try:
        yield {"AWS_ENDPOINT_URL": url, **endpoints}, fake, clients
    finally:
        fake.close()
        moto.stop()
