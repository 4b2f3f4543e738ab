"""The API's JSON that the scheduler never reads, but that decides which pods it is given."""

from scheduler.model.quantity import Quantity
from scheduler.model.wire import Condition, Object, Pod, PodSpec, Toleration, Wire


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class Overhead(Wire, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeScheduling(Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True):
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class Limit(Wire, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class LimitRangeSpec(Wire, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class ScopeExpression(Wire, frozen=True):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(Wire, frozen=True):
    match_expressions: tuple[ScopeExpression, ...] = ()


class QuotaSpec(Wire, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class QuotaStatus(Wire, frozen=True):
    used: dict[str, Quantity] = {}


class Quota(Object, frozen=True):
    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus = QuotaStatus()


class ScopedPodSpec(PodSpec, frozen=True):
    """With the fields that a quota's scopes read."""

    priority_class_name: str = ""
    active_deadline_seconds: int | None = None


class ScopedPod(Pod, frozen=True):
    spec: ScopedPodSpec = ScopedPodSpec()


class ScaleTarget(Wire, frozen=True):
    kind: str = "Deployment"
    name: str = ""


class HorizontalAutoscalerSpec(Wire, frozen=True):
    scale_target_ref: ScaleTarget = ScaleTarget()
    min_replicas: int = 1
    max_replicas: int = 0


class HorizontalAutoscaler(Object, frozen=True):
    spec: HorizontalAutoscalerSpec = HorizontalAutoscalerSpec()


class ScaledObjectSpec(Wire, frozen=True):
    scale_target_ref: ScaleTarget = ScaleTarget()
    min_replica_count: int = 0
    max_replica_count: int = 100


class ScaledObject(Object, frozen=True):
    spec: ScaledObjectSpec = ScaledObjectSpec()


class RollingUpdate(Wire, frozen=True):
    max_unavailable: int | str = "25%"
    max_surge: int | str = "25%"


class Strategy(Wire, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class Partition(Wire, frozen=True):
    partition: int = 0


class UpdateStrategy(Wire, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: Partition = Partition()


class Ordinals(Wire, frozen=True):
    start: int = 0


class ControllerSpec(Wire, frozen=True):
    """The fields of every kind of controller in one."""

    replicas: int = 1
    paused: bool = False
    strategy: Strategy = Strategy()
    update_strategy: UpdateStrategy = UpdateStrategy()
    pod_management_policy: str = ""
    ordinals: Ordinals = Ordinals()
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = ""
    backoff_limit: int | None = None
    manual_selector: bool = False
    suspend: bool = False


class ControllerStatus(Wire, frozen=True):
    succeeded: int = 0
    update_revision: str = ""
    conditions: tuple[Condition, ...] = ()


class Controller(Object, frozen=True):
    spec: ControllerSpec = ControllerSpec()
    status: ControllerStatus = ControllerStatus()
