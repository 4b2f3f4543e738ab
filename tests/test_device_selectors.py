"""CEL as Kubernetes has it. The conformance cases and the differential test cover the usual."""

import sys

import pytest

from scheduler import explain
from scheduler.model import cel
from scheduler.model.cel import compile_selector
from tests.support.devices import DRIVER, OURS, claiming, device, device_class, resource_slice
from tests.support.driver import record_of
from tests.support.objects import node, pod

MEMORY = f'device.capacity["{DRIVER}"].memory'
GPU = device("g", "40Gi", model="a100", numa=1, v={"version": "1.10.0+b7"}, **{"x.io/rack": "r1"})
TRAITS = record_of(resource_slice("n", [GPU]))[1].devices[0].traits
TEN = "[0,1,2,3,4,5,6,7,8,9]"


@pytest.mark.parametrize(
    "expression",
    [
        f'{MEMORY} == quantity("40960Mi") && {MEMORY} != quantity("40G")',
        f"{MEMORY}.sub(1).asInteger() == 42949672959 && {MEMORY}.isInteger()",
        'sign(quantity("-1m")) == -1 && !quantity("1500m").isInteger()',
        'isQuantity("1e3") && !isQuantity("1 GB") && !isSemver("v1.2") && isSemver("v1.2", true)',
        'semver("v01.2", true) == semver("1.2.0")',
        f'{OURS}.v == semver("1.10.0") && {OURS}.v.isGreaterThan(semver("1.10.0-rc.10"))',
        'semver("1.0.0-rc.2").isLessThan(semver("1.0.0-rc.10"))',
        f'"1.10.0" != {OURS}.v && {OURS}.v != "1.10.0" && !("1.10.0" == {OURS}.v)',
        'device.attributes["x.io"].rack == "r1" && device.attributes[device.driver].numa == 1',
        '!("y.io" in device.attributes) && device.attributes["y.io"].size() == 0',
        '!has(device.capacity["y.io"].memory) // a comment with "device.attributes[" in it',
        f"[1, {OURS}.numa, 3].sum() == 5 && [2, 1].min() == 1 && ![2, 1].isSorted()",
        f"{OURS}.all(name, value, name != '') && sets.contains(['a100'], [{OURS}.model])",
        f"{OURS}.model == r'a100' && '''a == \"b\"''' != 'x' && 1.5e+3 == 1500.0",
    ],
)
def test_true(expression):
    assert compile_selector(expression).matches(TRAITS) is True


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        (f'{MEMORY} == "40Gi"', "runtime error: no such overload"),
        (f'{MEMORY}.isLessThan(semver("1.0.0"))', "runtime error: no such overload"),
        ('quantity("lots").isInteger()', "'lots' is not a quantity"),
        ('device.attributes["y.io"].a == 1', "runtime error: no such key: a"),
        (f"{OURS}.model", "its result is not a bool"),
        ("1 + 1", "compile error: it must evaluate to bool"),
        ('url("https://a").getHost() == "a"', "undeclared reference to 'url'"),
        ("", "compile error"),
        ("true || " * 1500 + "true", "longer than 10,240 bytes"),
        (f"{TEN}.all(a, " * 6 + "true" + ")" * 6, "budget exceeded"),
        ("['ab']" + ".map(x, x + x)" * 40 + ".size() == 1", "may grow too large"),
        ("'aa'" + ".replace('a', 'aaaaaaaa')" * 12 + " == ''", "may grow too large"),
        (f"{TEN}.all(a, lists.range(999999).size() > 0)", "may grow too large"),
    ],
    ids=lambda each: each[:40],
)
def test_error(expression, error):
    assert error in compile_selector(expression).matches(TRAITS)


@pytest.mark.parametrize(
    ("expression", "fields"),
    [
        ('device.driver == "a"', set()),
        (f"{OURS}.?a.orValue(1) > {OURS}['b'] && has({MEMORY})", {"a", "b", "memory"}),
        (f"{OURS}.size() > 2", None),
        (f'"a" in {OURS}', None),
        ("cel.bind(d, device, d.driver == '')", None),
    ],
)
def test_the_fields_that_a_selector_reads(expression, fields):
    expected = None if fields is None else {f"{DRIVER}/{each}" for each in fields}
    assert compile_selector(expression).fields == expected


def test_devices_that_differ_only_in_what_a_selector_ignores_are_evaluated_once(monkeypatch):
    program, calls = compile_selector(f'{OURS}.model == "only here"'), []
    evaluate = program._evaluate
    monkeypatch.setattr(program, "_evaluate", lambda traits: calls.append(1) or evaluate(traits))
    for i in range(20):
        unique = device("g", model=f"m{i % 2}", uuid=str(i))
        assert not program.matches(record_of(resource_slice("n", [unique]))[1].devices[0].traits)
    assert len(calls) == 2


def test_without_the_extra_only_pods_with_selectors_wait(monkeypatch):
    monkeypatch.setitem(sys.modules, "scheduler.model.cel.program", None)
    cel.compile_selector.cache_clear()
    claim, needy = claiming("p")
    objects = [node("n"), device_class(), resource_slice("n"), claim]
    assert "pip install 'tessera-scheduler[dra]'" in explain(objects, needy).message
    assert explain(objects, pod("plain")).node == "n"
