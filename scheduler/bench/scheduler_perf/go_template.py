"""The part of Go's template language that scheduler_perf's objects use: numbers and arithmetic."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from itertools import accumulate

from scheduler.errors import InputError

_ACTION = re.compile(r"(?:\s*\{\{-\s|\{\{)(.*?)(?:\s-\}\}\s*|\}\})", re.S)
_TOKEN = re.compile(r"[()]|[^\s()]+")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_DEEPEST = 50
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "AddInt": lambda *numbers: sum(numbers),
    "SubtractInt": operator.sub,
    "MultiplyInt": lambda *numbers: math.prod(numbers),
    "DivideInt": operator.truediv,
    "Mod": lambda *numbers: math.fmod(*map(int, numbers)),
}
_FUNCTIONS |= {"div": _FUNCTIONS["DivideInt"], "mod": _FUNCTIONS["Mod"]}  # their earlier names


def expand(text: str, index: int, count: int) -> str:
    """The text with each `{{ action }}` replaced by its value."""
    fields = {".Index": index, ".Count": count}

    def value_of(action: re.Match[str]) -> str:
        if re.fullmatch(r"/\*.*\*/", action[1], re.S):
            return ""
        try:
            _check_parentheses(tokens := _TOKEN.findall(action[1]))
            return str(_evaluate(iter(tokens), fields))
        except InputError as error:
            raise InputError(f"{action[0].strip()}: {error}") from None

    if "{{" in text.rpartition("}}")[2]:
        raise InputError("a {{ is never closed")
    return _ACTION.sub(value_of, text)


def _check_parentheses(tokens: list[str]) -> None:
    depths = [0, *accumulate((token == "(") - (token == ")") for token in tokens)]
    if min(depths) or depths[-1]:
        raise InputError("the parentheses do not match")
    if max(depths) > _DEEPEST:
        raise InputError(f"parentheses may be nested {_DEEPEST} deep")


def _evaluate(tokens: Iterator[str], fields: dict[str, int]) -> float:
    """The value of a call or of a lone operand, read up to its closing parenthesis."""
    function = ""
    operands: list[float] = []
    for token in tokens:
        if token == ")":
            break
        if token == "(":
            operands.append(_evaluate(tokens, fields))
        elif token in fields:
            operands.append(fields[token])
        elif number := _NUMBER.fullmatch(token):
            operands.append(float(token) if number[1] else int(token))
        elif token in _FUNCTIONS and not function and not operands:
            function = token
        else:
            known = ", ".join((*fields, *_FUNCTIONS))
            raise InputError(f"{token} is not supported here; templates may use {known}")
    if not function:
        if len(operands) != 1:
            raise InputError("expected one value or a function")
        return operands[0]
    try:
        return int(_FUNCTIONS[function](*operands))
    except TypeError:
        raise InputError(f"{function} takes two numbers") from None
    except (ZeroDivisionError, ValueError):
        raise InputError("division by zero") from None
    except OverflowError:
        raise InputError("a number is too large") from None
