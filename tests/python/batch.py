"""Prints a record batch in base64, as kafka-python would send it."""

import argparse
import base64

from kafka.record.default_records import DefaultRecordBatchBuilder


def main() -> None:
    """The batch has one record, which is not compressed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("value")
    parser.add_argument("--producer", type=int, default=-1)
    parser.add_argument("--epoch", type=int, default=-1)
    parser.add_argument("--sequence", type=int, default=-1)
    parser.add_argument("--timestamp", type=int)
    args = parser.parse_args()

    builder = DefaultRecordBatchBuilder(
        magic=2,
        compression_type=0,
        is_transactional=False,
        producer_id=args.producer,
        producer_epoch=args.epoch,
        base_sequence=args.sequence,
        batch_size=1 << 30,
    )
    builder.append(0, args.timestamp, None, args.value.encode(), [])
    print(base64.b64encode(builder.build()).decode())


if __name__ == "__main__":
    main()
