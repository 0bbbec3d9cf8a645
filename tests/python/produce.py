"""Writes distinct values to a topic's partitions in turn, and prints each acknowledgement."""

import argparse
import itertools
import signal
import time
import uuid
from functools import partial

from kafka import KafkaProducer
from kafka.producer.future import RecordMetadata

# Keeps records in flight at every fault, and leaves the cores to the nodes.
RECORDS_PER_SECOND = 100


def report(value: str, record: RecordMetadata) -> None:
    """Prints one acknowledgement and its time in milliseconds, in a single write."""
    now = time.monotonic_ns() // 1_000_000
    print(f"acknowledged {record.partition},{record.offset},{value},{now}\n", end="", flush=True)


def main() -> None:
    """Produces until it has sent `--count` records, or until SIGTERM."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bootstrap")
    parser.add_argument("topic")
    parser.add_argument("--count", type=int)
    parser.add_argument("--rate", type=int, default=RECORDS_PER_SECOND)
    args = parser.parse_args()

    # A handler must take no lock, as it may interrupt the holder. So it cannot set an `Event`.
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    producer = KafkaProducer(
        bootstrap_servers=args.bootstrap.split(","),
        acks="all",
        enable_idempotence=False,
        # With a count every record must be stored once, so nothing may time out and be resent.
        # Without one, a paused leader must not hold the client up for long.
        request_timeout_ms=30_000 if args.count else 2_000,
        reconnect_backoff_max_ms=500,
        max_in_flight_requests_per_connection=1,
    )
    partitions = itertools.cycle(producer.partitions_for(args.topic))
    for partition in itertools.islice(partitions, args.count):
        time.sleep(1 / args.rate)
        if signals:
            break
        value = uuid.uuid4().hex
        sent = producer.send(args.topic, value.encode(), partition=partition)
        sent.add_callback(partial(report, value))
    producer.flush()
    producer.close()


if __name__ == "__main__":
    main()
