"""Does one thing to a topic through kafka-python's admin client."""

import json
import sys

from kafka.admin import KafkaAdminClient, NewPartitions, NewTopic


def describe(admin: KafkaAdminClient, topic: str) -> dict[int, dict[str, int | list[int]]]:
    """Returns each partition's leader, replicas and ISR."""
    (description,) = admin.describe_topics([topic])
    return {
        partition["partition"]: {key: partition[key] for key in ("leader", "replicas", "isr")}
        for partition in description["partitions"]
    }


def main(bootstrap: str, *command: str) -> None:
    """Runs the command. The client raises an error for any refusal."""
    admin = KafkaAdminClient(bootstrap_servers=bootstrap.split(","))
    match command:
        case ("create", topic, partitions, factor):
            admin.create_topics([NewTopic(topic, int(partitions), int(factor))])
        case ("grow", topic, partitions):
            admin.create_partitions({topic: NewPartitions(int(partitions))})
        case ("describe", topic):
            print(json.dumps(describe(admin, topic)))
        case ("delete", topic):
            admin.delete_topics([topic])
        case _:
            sys.exit(f"unknown command: {command}")
    admin.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
