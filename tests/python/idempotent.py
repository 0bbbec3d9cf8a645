"""Writes distinct values with librdkafka's idempotent producer, and prints as produce.py does."""

import argparse
import signal
import sys
import time
import uuid

from confluent_kafka import KafkaError, Message, Producer

RECORDS_PER_SECOND = 200


def report(error: KafkaError | None, record: Message) -> None:
    """Prints one acknowledgement in a single write. A record that has failed ends the program."""
    if error:
        sys.exit(str(error))
    fields = f"{record.partition()},{record.offset()},{record.value().decode()}"
    print(f"acknowledged {fields},{time.monotonic_ns() // 1_000_000}\n", end="", flush=True)


def main() -> None:
    """Produces until SIGTERM."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bootstrap")
    parser.add_argument("topic")
    args = parser.parse_args()

    # A handler must take no lock, as it may interrupt the holder. So it cannot set an `Event`.
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    producer = Producer(
        {
            "bootstrap.servers": args.bootstrap,
            "enable.idempotence": True,
            "reconnect.backoff.max.ms": 500,
        }
    )
    while not signals:
        time.sleep(1 / RECORDS_PER_SECOND)
        producer.produce(args.topic, uuid.uuid4().hex, on_delivery=report)
        producer.poll(0)
    producer.flush()


if __name__ == "__main__":
    main()
