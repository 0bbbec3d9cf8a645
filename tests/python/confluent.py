"""Reads a partition with confluent-kafka, which does not start without a group.id."""

import argparse

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition


def main() -> None:
    """Prints the refusal of a subscription, or else the records, read as that refusal advises."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bootstrap")
    parser.add_argument("topic")
    parser.add_argument("way", choices=["subscribe", "assign"])
    args = parser.parse_args()

    consumer = Consumer(
        {
            "bootstrap.servers": args.bootstrap,
            "group.id": "any",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
        }
    )
    if args.way == "subscribe":
        consumer.subscribe([args.topic])
    else:
        consumer.assign([TopicPartition(args.topic, 0, OFFSET_BEGINNING)])
    while message := consumer.poll(30):
        error = message.error()
        if not error:
            print(message.value().decode())
        elif error.code() == KafkaError._PARTITION_EOF:
            break
        elif args.way == "subscribe" or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            print(error.str())
            break
    consumer.close()


if __name__ == "__main__":
    main()
