"""The API's JSON for the three kinds of PodGroup, cut down to what scheduling reads."""

from scheduler.model.quantity import Quantity
from scheduler.model.wire import Object, Wire


class GroupStatus(Wire, frozen=True):
    succeeded: int = 0


class CoschedulingSpec(Wire, frozen=True):
    min_member: int = 0
    min_resources: dict[str, Quantity] = {}


class CoschedulingGroup(Object, frozen=True):
    spec: CoschedulingSpec = CoschedulingSpec()
    status: GroupStatus = GroupStatus()


class NetworkTopology(Wire, frozen=True):
    mode: str = "hard"


class VolcanoSpec(CoschedulingSpec, frozen=True):
    min_task_member: dict[str, int] = {}
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[Wire, ...] = ()


class VolcanoGroup(Object, frozen=True):
    spec: VolcanoSpec = VolcanoSpec()
    status: GroupStatus = GroupStatus()


class GangPolicy(Wire, frozen=True):
    min_count: int = 0


class SchedulingPolicy(Wire, frozen=True):
    gang: GangPolicy = GangPolicy()


class Topology(Wire, frozen=True):
    key: str = ""


class SchedulingConstraints(Wire, frozen=True):
    topology: tuple[Topology, ...] = ()


class NativeSpec(Wire, frozen=True):
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    scheduling_constraints: SchedulingConstraints = SchedulingConstraints()
    resource_claims: tuple[Wire, ...] = ()


class NativeGroup(Object, frozen=True):
    spec: NativeSpec = NativeSpec()
