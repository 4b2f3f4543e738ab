"""Plain data as YAML that kubectl reads back unchanged."""

from typing import Any

import yaml

from scheduler.loader.formats import scalars


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Also quotes the text that only kubectl takes for something else, such as `y` and `1e3`."""

    def represent_text(self, text: str) -> Any:
        style = None if isinstance(scalars.resolve(text), str) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def to_yaml(data: object) -> bytes:
    text: str = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    return text.encode()
