"""Produces one batch with -1 as its greatest timestamp, as older releases of sarama do."""

import argparse
import struct

from kafka import KafkaProducer
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

# Places in a batch's header.
CRC = 17
ATTRIBUTES = 21
MAX_TIMESTAMP = 35

build = DefaultRecordBatchBuilder.build


def build_without_max_timestamp(builder: DefaultRecordBatchBuilder) -> bytearray:
    """Builds the batch as kafka-python does, and then blanks the field."""
    batch = build(builder)
    struct.pack_into(">q", batch, MAX_TIMESTAMP, -1)
    struct.pack_into(">I", batch, CRC, calc_crc32c(bytes(batch[ATTRIBUTES:])))
    print(f"codec {batch[ATTRIBUTES + 1] & 7}")
    return batch


def main() -> None:
    """Sends a record for each timestamp to partition 0, and prints the number of the codec."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bootstrap")
    parser.add_argument("topic")
    parser.add_argument("codec")
    parser.add_argument("timestamps", type=int, nargs="+")
    args = parser.parse_args()

    DefaultRecordBatchBuilder.build = build_without_max_timestamp
    producer = KafkaProducer(
        bootstrap_servers=args.bootstrap.split(","),
        acks="all",
        enable_idempotence=False,
        compression_type=None if args.codec == "none" else args.codec,
        linger_ms=60_000,
    )
    # The client sends a batch as it is unless compressing makes it smaller.
    value = b"x" * 1000
    sent = [
        producer.send(args.topic, value, partition=0, timestamp_ms=at) for at in args.timestamps
    ]
    producer.flush()
    for future in sent:
        future.get()


if __name__ == "__main__":
    main()
