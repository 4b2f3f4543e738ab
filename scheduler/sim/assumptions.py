"""What a simulation's results assume."""

from collections.abc import Iterator

from scheduler.model.wording import listed


class Assumptions:
    """Yields warnings in the order in which they came up, each once."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, text: str, name: str = "") -> None:
        """With a name, `{}` in the text stands for all the names that it was added with."""
        if text:
            names = self._names.setdefault(text, {})
            if name:
                names[name] = None

    def __iter__(self) -> Iterator[str]:
        for text, names in self._names.items():
            yield text.replace("{}", listed(names), 1) if names else text
