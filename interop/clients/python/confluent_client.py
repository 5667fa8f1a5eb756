import sys

from common import HEADERS, input_closed, main, report_ownership, report_record
from confluent_kafka import Consumer, Producer

CLASSIC = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 500}
PROTOCOLS = {
    "eager": {**CLASSIC, "partition.assignment.strategy": "range"},
    "cooperative": {**CLASSIC, "partition.assignment.strategy": "cooperative-sticky"},
    "kip848": {"group.protocol": "consumer"},
}


def produce(bootstrap, topic, codec, records):
    producer = Producer({"bootstrap.servers": bootstrap, "compression.type": codec, "enable.idempotence": True})
    outcomes = []
    for key, value in records:
        producer.produce(topic, value, key, headers=HEADERS, on_delivery=lambda error, _: outcomes.append(error))
    producer.flush()
    assert outcomes == [None] * len(records), set(map(str, outcomes))


def consume(bootstrap, group, protocol, topics):
    consumer = Consumer({
        "bootstrap.servers": bootstrap,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": 500,
        "reconnect.backoff.max.ms": 500,
        "check.crcs": True,
        **PROTOCOLS[protocol],
    })
    consumer.subscribe(
        topics,
        on_assign=lambda _, partitions: report_ownership(gained=partitions),
        on_revoke=lambda _, partitions: report_ownership(lost=partitions),
    )
    while not input_closed.is_set():
        message = consumer.poll(0.1)
        if message is None:
            continue
        if message.error():
            print(message.error(), file=sys.stderr)
        else:
            report_record(message.partition(), message.offset(), message.key(), message.value(), message.headers())
    consumer.close()


main(produce, consume)
