"""One compiled selector, with its results for the devices that it has seen."""

import re
from functools import cache
from typing import Any

from cel_expr_python import cel

from scheduler.model.cel import functions, source
from scheduler.model.devices import Traits
from scheduler.model.wire_devices import Attribute

_EXTENSIONS = ("bindings", "lists", "optional", "sets", "strings", "two-var-comprehensions")
_MAX_RESULTS = 100_000


class Program:
    def __init__(self, expression: str) -> None:
        self.error = ""
        """Why it does not compile."""
        self.fields: frozenset[str] | None = frozenset()
        """The attributes and capacities that it reads. None if that may be any."""
        self._results: dict[Traits, bool | str] = {}
        if len(expression.encode(errors="replace")) > source.MAX_LENGTH:
            self.error = f"it is longer than {source.MAX_LENGTH:,} bytes"
        elif source.growth(tokens := source.tokens_of(expression)) > source.MAX_GROWTH:
            self.error = "its values may grow too large"
        else:
            self.fields = source.fields_read(tokens)
            self._compile(expression, tokens)

    def matches(self, traits: Traits) -> bool | str:
        """Text is an error, in kube-scheduler's words where those are known."""
        if self.error:
            return f"CEL compile error: {self.error}"
        traits = traits.only(self.fields)
        if traits not in self._results:
            if len(self._results) >= _MAX_RESULTS:
                self._results.clear()
            self._results[traits] = self._evaluate(traits)
        return self._results[traits]

    def _compile(self, expression: str, tokens: list[str]) -> None:
        try:
            # First as it was written, so that an error quotes the user's own text.
            result = _environment().compile(expression).return_type()
            self._compiled = _environment().compile(source.adapted(tokens))
        except (RuntimeError, TypeError) as error:
            self.error = _plain(str(error))
        else:
            if result not in (cel.Type.BOOL, cel.Type.DYN):
                self.error = f"it must evaluate to bool, not {result.name().lower()}"

    def _evaluate(self, traits: Traits) -> bool | str:
        try:
            result = self._compiled.eval(data={"device": _variable(traits)})
            if result.type() == cel.Type.BOOL:
                return bool(result.value())
            failed = result.type() == cel.Type.ERROR
            problem = _plain(result.value()) if failed else "its result is not a bool"
        except (RuntimeError, ValueError) as error:  # over the budget, or a version that is none
            problem = _plain(str(error))
        return f"CEL runtime error: {problem}"


@cache
def _environment() -> cel.Env:
    config = "extensions:" + "".join(f"\n- name: {each}" for each in _EXTENSIONS)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(config),
        variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
        functions=functions.declarations(),
    )


def _variable(traits: Traits) -> dict[str, Any]:
    device: dict[str, Any] = {"driver": traits.driver, "attributes": {}, "capacity": {}}
    values = (
        *(("attributes", name, _value_of(each)) for name, each in traits.attributes),
        *(("capacity", name, functions.quantity(each)) for name, each in traits.capacity),
    )
    for field, qualified, value in values:
        domain, _, name = qualified.partition("/")
        device[field].setdefault(domain, {})[name] = value
    return device


def _value_of(attribute: Attribute) -> object:
    if attribute.version is not None:
        return functions.semver(attribute.version)
    if attribute.value is None:
        raise ValueError("unsupported attribute value")
    return attribute.value


def _plain(message: str) -> str:
    """The library's first line, without its status codes."""
    text = re.sub(r"^([A-Z_]+: )+(<input>:)?| \[[A-Z_]+\]$", "", message.partition("\n")[0])
    if text.startswith("No matching overloads"):
        return functions.NO_OVERLOAD
    return re.sub(r'^Key not found in map : "(.*)"$', r"no such key: \1", text)
