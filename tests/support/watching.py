"""Objects as a watch would show them."""

import msgspec

from scheduler.model import kinds


def seen(item):
    """Its kind, key, record and text."""
    kind, metadata = kinds.BY_NAME[item["kind"]], item["metadata"]
    text = msgspec.json.encode(item | {"metadata": {"uid": metadata["name"]} | metadata})
    record = kind.read(msgspec.json.decode(text, type=kind.wire_type))
    return kind, record.key, record, msgspec.Raw(text)
