"""Kubernetes' functions for quantities, versions and lists.

The library has no opaque types, so a quantity or version travels as bytes: a tag, and a text that
is the same for equal values. Numbers are returned as `dyn`, so that they compare across types.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from cel_expr_python import cel
from semver import Version

from scheduler.errors import InputError
from scheduler.model.quantity import parse_exactly

NO_OVERLOAD = "no such overload"
_QUANTITY, _VERSION = b"q", b"v"
_INT64 = range(-(2**63), 2**63)

Table = dict[str, tuple[cel.Type, list[list[cel.Type]], Callable[..., Any]]]
"""By name: the result's type, each overload's parameters, and the implementation."""


def quantity(text: str) -> bytes:
    try:
        return _of_amount(parse_exactly(text))
    except InputError as error:
        raise ValueError(str(error)) from None


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        release, dash, rest = text.removeprefix("v").partition("-")
        text = ".".join(part.lstrip("0") or part[:1] for part in release.split(".")) + dash + rest
    version = Version.parse(text, optional_minor_and_patch=normalize)
    return _VERSION + str(version.replace(build=None)).encode()


def _of_amount(amount: Fraction) -> bytes:
    return _QUANTITY + str(amount).encode()


def _amount(value: bytes | int) -> Fraction:
    if isinstance(value, int):
        return Fraction(value)
    if not value.startswith(_QUANTITY):
        raise ValueError(NO_OVERLOAD)
    return Fraction(value[1:].decode())


def _version(value: bytes) -> Version:
    if not value.startswith(_VERSION):
        raise ValueError(NO_OVERLOAD)
    return Version.parse(value[1:].decode())


def _compare(left: bytes, right: bytes) -> int:
    if left.startswith(_VERSION):
        return _version(left).compare(_version(right))
    return _sign(_amount(left) - _amount(right))


def _sign(amount: Fraction) -> int:
    return (amount > 0) - (amount < 0)


def _is_integer(value: bytes) -> bool:
    return (amount := _amount(value)).denominator == 1 and amount.numerator in _INT64


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _amount(value).numerator


def _parses(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            return bool(parse(*arguments))
        except ValueError:
            return False

    return check


def _scalar(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        raise ValueError(NO_OVERLOAD)
    return value


def declarations() -> list[cel.FunctionDecl]:
    t = cel.Type
    text, tagged, items = [t.STRING], [t.BYTES], [t.LIST]
    scalars = (t.STRING, t.INT, t.UINT, t.DOUBLE, t.BOOL, t.BYTES)
    parsing = [text, [t.STRING, t.BOOL]]
    pair, arithmetic = [tagged * 2], [tagged * 2, [t.BYTES, t.INT]]
    functions: Table = {
        "quantity": (t.BYTES, [text], quantity),
        "isQuantity": (t.BOOL, [text], _parses(quantity)),
        "semver": (t.BYTES, parsing, semver),
        "isSemver": (t.BOOL, parsing, _parses(semver)),
        "sign": (t.DYN, [tagged], lambda value: _sign(_amount(value))),
    }
    methods: Table = {
        "compareTo": (t.DYN, pair, _compare),
        "isGreaterThan": (t.BOOL, pair, lambda left, right: _compare(left, right) > 0),
        "isLessThan": (t.BOOL, pair, lambda left, right: _compare(left, right) < 0),
        "isInteger": (t.BOOL, [tagged], _is_integer),
        "asInteger": (t.DYN, [tagged], _as_integer),
        "asApproximateFloat": (t.DYN, [tagged], lambda value: float(_amount(value))),
        "add": (t.BYTES, arithmetic, lambda a, b: _of_amount(_amount(a) + _amount(b))),
        "sub": (t.BYTES, arithmetic, lambda a, b: _of_amount(_amount(a) - _amount(b))),
        "major": (t.DYN, [tagged], lambda value: _version(value).major),
        "minor": (t.DYN, [tagged], lambda value: _version(value).minor),
        "patch": (t.DYN, [tagged], lambda value: _version(value).patch),
        "isSorted": (t.BOOL, [items], lambda values: values == sorted(values)),
        "sum": (t.DYN, [items], sum),
        "min": (t.DYN, [items], min),
        "max": (t.DYN, [items], max),
        "scalar": (t.DYN, [[each] for each in scalars], _scalar),  # see `source.adapted`
    }
    return [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(f"k8s_{name}_{i}", result, each, is_member=table is methods, impl=call)
                for i, each in enumerate(signatures)
            ],
        )
        for table in (functions, methods)
        for name, (result, signatures, call) in table.items()
    ]
