"""libyaml's errors, reworded where the cause is a common one."""

import re

import yaml

from scheduler.loader.limits import MAX_DEPTH

TEMPLATE = "this is an unrendered template; pass the output of `helm template` or the like"
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_TAB = "a tab is used for indentation; YAML allows only spaces"
NO_BREAK_SPACE = "a no-break space, as web pages have, stands for a space"
_CAUSES = {
    rb"\{[{%]": TEMPLATE,
    "\N{NO-BREAK SPACE}".encode(): NO_BREAK_SPACE,
    rb"^```": "a Markdown code fence is not YAML or JSON",
    rb'^"?//': "JSON has no comments",
}


def cause_in(text: bytes) -> str | None:
    return next((cause for sign, cause in _CAUSES.items() if re.search(sign, text)), None)


def describe(error: yaml.YAMLError, text: bytes, file: str) -> str:
    if isinstance(error, yaml.reader.ReaderError):
        line = text.count(b"\n", 0, error.position) + 1
        return f"{file}:{line}: is not YAML or JSON text: {error.reason}"
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f"{file}: {str(error).splitlines()[0]}"
    last = error.problem_mark.line
    lines = text.split(b"\n", last + 1)[: last + 1]
    if re.match(rb"[ -]*\t", lines[-1]):
        return f"{file}:{last + 1}: {_TAB}"
    if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has a limit of its own
        return f"{file}:{last + 1}: {TOO_DEEP}"
    first = error.context_mark.line if error.context_mark else last
    for number in (last, last - 1, first):
        if 0 <= number < len(lines) and (cause := cause_in(lines[number])):
            return f"{file}:{number + 1}: {cause}"
    begun = f" ({error.context} from line {first + 1})" if error.context and first != last else ""
    return f"{file}:{last + 1}: {error.problem}{begun}"
