"""YAML scalars as kubectl reads them: YAML 1.1 by Go's rules, without base 60 or timestamps."""

import math
import re
from functools import lru_cache

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    word: value
    for value, words in (
        (True, "y Y yes Yes YES on On ON true True TRUE"),
        (False, "n N no No NO off Off OFF false False FALSE"),
        (None, "~ null Null NULL "),  # the last word is the empty one
        (math.nan, ".nan .NaN .NAN"),
        (math.inf, ".inf .Inf .INF +.inf +.Inf +.INF"),
        (-math.inf, "-.inf -.Inf -.INF"),
    )
    for word in words.split(" ")
}
_INTEGER = re.compile(r"([+-]?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[+-]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][+-]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(_[0-9]+)*([eE][+-]?[0-9]+(_[0-9]+)*)?")


@lru_cache(maxsize=4096)
def resolve(text: str) -> Scalar:
    """The value of a scalar that has no quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or (text[0] == "." and not _FRACTION.fullmatch(text)):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        sign, body = match.groups()
        number = int(sign + body, 8 if body.isdigit() and body[0] == "0" else 0)
        if -(2**63) <= number < 2 ** (63 if sign else 64):
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(real := float(digits)):
        # Go writes 3.0 into JSON as 3, so it serves where an integer is wanted.
        return int(real) if real.is_integer() and abs(real) < 2**63 else real
    return text


def key_text(text: str) -> str | None:
    """What an unquoted key becomes in JSON, where keys are text: `yes` is "true"."""
    value = resolve(text)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and not _INTEGER.fullmatch(text.replace("_", "")):
        return f"{value:g}"  # Go's form, up to six digits
    return None if value is None else str(value)
