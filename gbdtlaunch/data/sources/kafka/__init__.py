"""Kafka topics, through confluent-kafka."""
