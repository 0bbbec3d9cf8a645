"""Does one thing to a topic through kafka-python's admin client."""

import json
import os
import sys

from kafka.admin import KafkaAdminClient, NewPartitions, NewTopic


def describe(admin: KafkaAdminClient, topic: str) -> dict[int, dict[str, int | list[int]]]:
    """Returns each partition's leader, replicas and ISR."""
    (description,) = admin.describe_topics([topic])
    return {
        partition["partition"]: {key: partition[key] for key in ("leader", "replicas", "isr")}
        for partition in description["partitions"]
    }


def security() -> dict[str, str]:
    """Returns the options for mutual TLS, if the environment names its files."""
    if "TEST_TLS_CA" not in os.environ:
        return {}
    return {
        "security_protocol": "SSL",
        "ssl_cafile": os.environ["TEST_TLS_CA"],
        "ssl_certfile": os.environ["TEST_TLS_OWN"],
        "ssl_keyfile": os.environ["TEST_TLS_OWN"],
    }


def main(bootstrap: str, *command: str) -> None:
    """Runs the command. The client raises an error for any refusal."""
    admin = KafkaAdminClient(bootstrap_servers=bootstrap.split(","), **security())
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
