"""Prints `KEY<tab>VALUE` for each committed record of a topic, until it is killed."""

import sys

from confluent_kafka import Consumer

bootstrap, topic = sys.argv[1:]
consumer = Consumer({
    "bootstrap.servers": bootstrap,
    "group.id": "follower",
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",
    "reconnect.backoff.max.ms": 200,
})
consumer.subscribe([topic])
while True:
    message = consumer.poll(1)
    if message is not None and not message.error():
        print(f"{message.key().decode()}\t{message.value().decode()}")
