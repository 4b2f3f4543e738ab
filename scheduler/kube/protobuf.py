"""Adds fields to an object in the API server's own encoding, and leaves every other byte alone.

Any JSON patch rewrites a claim's opaque parameters without their spaces, and is then refused
because they are immutable. Decoding protobuf merges repeated messages, so adding is appending.
"""

from collections.abc import Mapping

_MAGIC = b"k8s\0"
_OBJECT = 2
"""The field of the envelope that holds the object."""

Message = Mapping[int, "str | Message"]
"""By field number."""


def with_fields(encoded: bytes, added: Message) -> bytes:
    """Raises `ValueError` if it is no object."""
    if not encoded.startswith(_MAGIC):
        raise ValueError("it is not protobuf")
    fields, position = {}, len(_MAGIC)
    while position < len(encoded):
        tag, position = _read_number(encoded, position)
        size, position = _read_number(encoded, position)
        fields[tag >> 3], position = encoded[position : position + size], position + size
    fields[_OBJECT] = fields.get(_OBJECT, b"") + _encode(added)
    return _MAGIC + b"".join(_field(*each) for each in fields.items())


def _encode(message: Message) -> bytes:
    return b"".join(
        _field(number, value.encode() if isinstance(value, str) else _encode(value))
        for number, value in message.items()
    )


def _field(number: int, data: bytes) -> bytes:
    return _number(number << 3 | 2) + _number(len(data)) + data


def _number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)


def _read_number(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for i, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << 7 * i
        if byte < 128:
            return value, position + i + 1
    raise ValueError("a number is cut short")
