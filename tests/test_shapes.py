import pytest
from msgspec import Struct

from scheduler.errors import InputError
from scheduler.model.strict import convert_strictly


class Tier(Struct):
    name: str = ""
    below: "list[Tier]" = []


@pytest.mark.parametrize(
    ("annotation", "data", "path"),
    [
        (Tier, {"nmae": None}, "args.nmae"),
        (Tier, {"below": [{"below": [{}, {"nmae": "a"}]}]}, "args.below[0].below[1].nmae"),
        (str | Tier | None, {"nmae": "a"}, "args.nmae"),
        (tuple[Tier, ...], ({"nmae": "a"},), "args[0].nmae"),
        (dict[str, Tier], {"gold": {"nmae": "a"}}, "args.gold.nmae"),
    ],
)
def test_an_unknown_field_is_found_at_any_depth(annotation, data, path):
    with pytest.raises(InputError) as raised:
        convert_strictly(data, annotation, "args")
    assert str(raised.value) == f"{path}: unknown field; did you mean name?"


def test_each_alternative_of_a_union_is_accepted():
    assert convert_strictly("gold", str | Tier) == "gold"
    assert convert_strictly({"name": "gold"}, str | Tier) == Tier("gold")
    assert convert_strictly(True, float | bool) is True
