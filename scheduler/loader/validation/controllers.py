"""Validates a workload's replica counts, selector and update strategy."""

from scheduler.loader.entries import Object
from scheduler.loader.templates import mapping_at, template_path
from scheduler.model import syntax, validation, wire
from scheduler.model.selectors import Selector
from scheduler.model.strict import convert
from scheduler.model.syntax import Faults, one_of

_JOBS = ("Job", "CronJob")


def _spec_of(item: Object) -> tuple[Object, str]:
    path = template_path(item["kind"]).removesuffix(".template")
    return mapping_at(item, path), path


def count_faults(item: Object) -> Faults:
    """Faults that leave open how many pods there are, or which."""
    spec, path = _spec_of(item)
    for field in ("replicas", "parallelism", "completions"):
        yield from syntax.in_range(spec, field, path, 0)
    yield from syntax.in_range(spec.get("ordinals", {}), "start", f"{path}.ordinals", 0)
    if policy := spec.get("podManagementPolicy"):
        yield from one_of(policy, ("OrderedReady", "Parallel"), f"{path}.podManagementPolicy")
    if "template" not in spec or not spec.get("selector"):
        return
    if item["kind"] == "ReplicationController":
        spec = spec | {"selector": {"matchLabels": spec["selector"]}}
    yield from validation.selector_faults(spec, "selector", path, strict=True)
    if not any(validation.selector_faults(spec, "selector", path, strict=False)):
        selector = Selector.read(convert(spec["selector"], wire.LabelSelector))
        if not selector.matches(mapping_at(spec, "template.metadata.labels")):
            yield f"{path}.template.metadata.labels: do not match {path}.selector"


def controller_faults(item: Object) -> Faults:
    (spec, path), kind = _spec_of(item), item["kind"]
    selector = spec.get("selector", {})
    if kind == "ReplicationController":
        selector = selector or mapping_at(spec, "template.metadata.labels")
    else:
        selector = selector.get("matchLabels") or selector.get("matchExpressions")
    if not selector and (kind not in _JOBS or spec.get("manualSelector")):
        yield f"{path}.selector: must not be empty"
    policy = mapping_at(spec, "template.spec").get("restartPolicy") or "Always"
    allowed = ("OnFailure", "Never") if kind in _JOBS else ("Always",)
    yield from one_of(policy, allowed, f"{path}.template.spec.restartPolicy")
    if "completionMode" in spec:
        yield from one_of(
            spec["completionMode"], ("NonIndexed", "Indexed"), f"{path}.completionMode"
        )
    if kind == "Deployment":
        yield from _strategy_faults(spec.get("strategy", {}), "spec.strategy", "Recreate", "25%")
    elif kind == "DaemonSet":
        yield from _strategy_faults(
            spec.get("updateStrategy", {}), "spec.updateStrategy", "OnDelete", 0
        )


def is_zero(count: int | str) -> bool:
    return not str(count).strip("0%")


def _strategy_faults(strategy: Object, path: str, other_type: str, surge: int | str) -> Faults:
    of_deployment, type_ = other_type == "Recreate", strategy.get("type") or "RollingUpdate"
    yield from one_of(type_, ("RollingUpdate", other_type), f"{path}.type")
    path = f"{path}.rollingUpdate"
    if type_ == "Recreate" and of_deployment and "rollingUpdate" in strategy:
        yield f"{path}: must be absent when the type is Recreate"
    if type_ != "RollingUpdate":
        return
    rolling = {"maxUnavailable": 1, "maxSurge": surge} | strategy.get("rollingUpdate", {})
    for field, value in rolling.items():
        capped = field == "maxUnavailable" or not of_deployment
        yield from syntax.count_or_percent(value, f"{path}.{field}", capped=capped)
    zeros = sum(map(is_zero, rolling.values()))
    if zeros == 2:
        yield f"{path}.maxUnavailable: must not be 0 when maxSurge is 0"
    elif not zeros and not of_deployment:
        yield f"{path}.maxSurge: must be 0 unless maxUnavailable is 0"
