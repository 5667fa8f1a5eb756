from common import HEADERS, input_closed, main, report_ownership, report_record
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaConnectionError

ASSIGNORS = {"eager": RangePartitionAssignor, "cooperative": CooperativeStickyAssignor}


class Ownership(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned):
        report_ownership(gained=assigned)

    def on_partitions_revoked(self, revoked):
        report_ownership(lost=revoked)


def produce(bootstrap, topic, codec, records):
    producer = KafkaProducer(bootstrap_servers=bootstrap, compression_type=None if codec == "none" else codec)
    for sent in [producer.send(topic, value, key, HEADERS) for key, value in records]:
        sent.get()
    producer.close()


def consume(bootstrap, group, protocol, topics):
    consumer = KafkaConsumer(
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=500,
        reconnect_backoff_max_ms=500,
        session_timeout_ms=10_000,
        heartbeat_interval_ms=500,
        partition_assignment_strategy=[ASSIGNORS[protocol]],
    )
    consumer.subscribe(topics, listener=Ownership())
    # If it joins before it knows the partitions, it joins again, and a poll that times out then leaves it stuck for
    # good. That happens against Kafka too.
    consumer.partitions_for_topic(topics[0])
    while not input_closed.is_set():
        try:
            batches = consumer.poll(100)
        except KafkaConnectionError:
            # Now and then it gives up on a broker that is restarting, and leaves the retry to its caller.
            continue
        for records in batches.values():
            for record in records:
                report_record(record.partition, record.offset, record.key, record.value, record.headers)
    # Closing tells the listener nothing.
    report_ownership(lost=consumer.assignment())
    consumer.close()


main(produce, consume)
