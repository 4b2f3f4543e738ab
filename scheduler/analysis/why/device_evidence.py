"""Words for the nodes that DynamicResources rejects."""

from collections.abc import Iterator

from scheduler.analysis.why.case import Case, Describer, Evidence
from scheduler.framework.claims import resource_claims_of
from scheduler.model import kinds
from scheduler.model.resource_claims import Option, ResourceClaim
from scheduler.model.wording import counted, listed
from scheduler.plugins.dynamic_resources.placement import NAME


def _claims(case: Case) -> Iterator[Evidence]:
    """Constraints and competing requests have no such simple cause, and keep the filter's words."""
    for claim in resource_claims_of(case.pod, case.nodes.cluster):
        if claim.allocation is None:
            lone = (options[0] for options in claim.needs.requests if len(options) == 1)
            yield from (_too_few(case, claim, each) for each in lone if not each.admin_access)
        elif claim.allocation.nodes:
            pools = listed(sorted({each.pool for each in claim.allocation.devices}))
            yield Evidence(
                f"claim {claim.key} already has its devices, in the pool {pools}",
                ~case.nodes.selected(claim.allocation.nodes),
                lambda row: "it does not reach them",
            )


def _too_few(case: Case, claim: ResourceClaim, option: Option) -> Evidence:
    cluster = case.nodes.cluster
    selectors = cluster.objects[kinds.DEVICE_CLASS][option.device_class].selectors
    selection = cluster.devices.selection(selectors + option.selectors, option.tolerations)
    counts = cluster.devices.counts(selection)
    free, total = counts.free, counts.total
    wanted = counted(option.devices, "device") if option.devices else "all devices"
    where = f" where {' and '.join(option.selectors)}" if option.selectors else ""

    def found(row: int) -> str:
        return (
            f"{free[row]:.0f} free of {total[row]:.0f} that match" if total[row] else "none match"
        )

    return Evidence(
        f"claim {claim.key} needs {wanted} of the class {option.device_class}{where}",
        free < (option.devices or total.clip(min=1)),
        found,
        nearest_first=-free,
    )


DESCRIBERS: dict[str, Describer] = {NAME: _claims}
