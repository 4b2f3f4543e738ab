"""What the text of a selector tells: the fields that it reads, and how much it may cost.

The library gives no access to its syntax tree, so this works on tokens.
"""

import re
from collections.abc import Iterator

MAX_LENGTH = 10 * 1024
"""The API server's limit."""
MAX_GROWTH = 2**16

_TOKEN = re.compile(
    r"""//[^\n]*
    | [bB]?[rR] (?: \"\"\".*?\"\"\" | '''.*?''' | "[^"\n]*" | '[^'\n]*' )
    | [bB]? (?: \"\"\"(?:\\.|[^\\])*?\"\"\" | '''(?:\\.|[^\\])*?'''
              | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
    | \d+(?:\.\d+)?(?:[eE][+-]\d+)?\w* | \w+ | [=!<>]= | && | \|\| | \S""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_TEXT = r"""(?:"[\w./-]*"|'[\w./-]*')"""
_FIELD = re.compile(
    rf"device \. (?:attributes|capacity) \[ (?:\? )?({_PLAIN_TEXT}) \]"
    rf" (?:\. (?:\? )?(\w+)(?!\w| \()|\[ (?:\? )?({_PLAIN_TEXT}) \])"
)
_BINDERS = (
    *("bind", "map", "filter", "all", "exists", "exists_one", "existsOne", "sortBy"),
    *("optMap", "optFlatMap", "transformList", "transformMap", "transformMapEntry"),
)
_MULTIPLIERS = ("replace", "join", "format")
_LONGEST_VALUE = 64  # of an attribute


def tokens_of(expression: str) -> list[str]:
    return [each for each in _TOKEN.findall(expression) if not each.startswith("//")]


def fields_read(tokens: list[str]) -> frozenset[str] | None:
    """The attributes and capacities that it names. None if it may read others too."""
    text = " ".join(tokens)
    fields = [
        f"{domain[1:-1]}/{name or quoted[1:-1]}" for domain, name, quoted in _FIELD.findall(text)
    ]
    drivers = sum(tokens[i : i + 3] == ["device", ".", "driver"] for i in range(len(tokens)))
    quoting = any("device" in each and each[-1] in "\"'" and " " in each for each in tokens)
    understood = len(fields) + drivers == tokens.count("device") and not quoting
    return frozenset(fields) if understood else None


def growth(tokens: list[str]) -> int:
    """A bound on how many times larger than the expression its values can get.

    The library limits iterations but not sizes, and a variable that is used twice doubles one.
    """
    factor, longest = 1, max([_LONGEST_VALUE, *map(len, tokens)])
    for i, token in enumerate(tokens):
        if tokens[i + 1 : i + 2] != ["("]:
            continue
        if token in _MULTIPLIERS:
            factor *= longest
        elif token == "range":
            literal = tokens[i + 2 : i + 4]
            factor *= int(literal[0]) + 1 if _is_count(literal) else MAX_GROWTH + 1
        elif token in _BINDERS:
            inside = tokens[i + 2 : _closing(tokens, i + 1)]
            variables = inside[:3:2] if inside[3:4] == [","] else inside[:1]
            factor *= max(sum(inside.count(name) - 1 for name in variables), 1)
        if factor > MAX_GROWTH:
            break
    return factor


def adapted(tokens: list[str]) -> str:
    """The expression with two habits of Kubernetes' types spelt out.

    A domain that the device lacks is an empty map. A version or quantity on the left of `==` is an
    error against a literal, where the library would give false.
    """
    tokens = list(tokens)
    for i in list(_positions_of_domains(tokens)):
        if (end := _closing(tokens, i)) < len(tokens):
            tokens[end] += ".orValue({})"
            tokens[i] = "[?"
    for i in range(1, len(tokens) - 1):
        if tokens[i] == "==" and _is_literal(tokens[i + 1]) and not _is_literal(tokens[i - 1]):
            tokens[i] = ".scalar() =="
    return " ".join(tokens)


def _positions_of_domains(tokens: list[str]) -> Iterator[int]:
    for i in range(3, len(tokens) - 1):
        maps = tokens[i - 3 : i - 1] == ["device", "."] and tokens[i - 1] != "driver"
        if maps and tokens[i] == "[" and tokens[i + 1] != "?":
            yield i


def _is_literal(token: str) -> bool:
    return token[0] in "\"'" or token[0].isdigit() or token in ("true", "false")


def _is_count(argument: list[str]) -> bool:
    return argument[1:] == [")"] and argument[0].isdecimal() and len(argument[0]) < 10


def _closing(tokens: list[str], opening: int) -> int:
    """The index of the bracket that closes this one, or else the length."""
    depth = 0
    for i in range(opening, len(tokens)):
        depth += (tokens[i][0] in "([{") - (tokens[i][0] in ")]}")
        if not depth:
            return i
    return len(tokens)
