"""librdkafka's own mock broker, on loopback. It speaks Kafka's protocol, with these limits:

it keeps 5 MB for a partition, has no index of times, never compacts, and serves aborted and open
transactions as if they were committed.
"""

import ctypes
import json
from ctypes import c_char_p, c_int64, c_void_p

import confluent_kafka
from confluent_kafka import Producer

_library = ctypes.CDLL(confluent_kafka.cimpl.__file__)  # which links to librdkafka
for _name in ("conf_new", "new", "mock_cluster_new"):
    getattr(_library, f"rd_kafka_{_name}").restype = c_void_p
_library.rd_kafka_mock_cluster_bootstraps.restype = c_char_p
_library.rd_kafka_mock_get_requests.restype = ctypes.POINTER(c_void_p)
_library.rd_kafka_mock_request_api_key.restype = ctypes.c_int16


class Broker:
    def __init__(self, has_controller=True):
        """With no controller, as `test.mock.num.brokers` starts it, topics' ids cannot be had."""
        error, settings = ctypes.create_string_buffer(512), c_void_p(_library.rd_kafka_conf_new())
        _library.rd_kafka_conf_set(settings, b"enable.metrics.push", b"false", error, 512)
        _library.rd_kafka_conf_set(settings, b"log_level", b"0", error, 512)
        self._client = c_void_p(_library.rd_kafka_new(0, settings, error, 512))
        self._cluster = c_void_p(_library.rd_kafka_mock_cluster_new(self._client, 1))
        self.address = self.call("cluster_bootstraps").decode()
        if has_controller:
            self.call("set_controller_id", 1)
        self.call("start_request_tracking")

    def call(self, name, *arguments):
        return getattr(_library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)

    def create(self, partitions=3, topic="events"):
        assert not self.call("topic_create", topic.encode(), partitions, 1)
        return f"kafka://{self.address}/{topic}"

    def delete(self, topic="events"):
        assert not self.call("topic_delete", topic.encode())

    def expire(self, partition, before, topic="events"):
        assert not self.call("partition_delete_records", topic.encode(), partition, c_int64(before))

    def producer(self, **more):
        settings = {"bootstrap.servers": self.address, "enable.metrics.push": False}
        return Producer(settings | {"linger.ms": 0, "log_level": 0} | more)

    def send(self, values, partition=0, topic="events", **options):
        """A dict or a list is sent as JSON."""
        producer = self.producer()
        for value in values:
            value = json.dumps(value) if isinstance(value, dict | list) else value
            producer.produce(topic, value, partition=partition, **options)
        assert not producer.flush(60)

    def requests(self):
        """The API keys of the requests since the last call."""
        count = ctypes.c_size_t()
        found = self.call("get_requests", ctypes.byref(count))[: count.value]
        keys = {_library.rd_kafka_mock_request_api_key(c_void_p(each)) for each in found}
        self.call("clear_requests")
        return keys

    def close(self):
        self.call("cluster_destroy")
        _library.rd_kafka_destroy(self._client)
