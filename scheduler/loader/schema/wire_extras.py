"""The API's JSON that the scheduler never reads, but that decides which pods it is given."""

from scheduler.model.quantity import Quantity
from scheduler.model.wire import Condition, Object, Toleration, Wire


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


class LimitRangeSpec(Wire, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class RollingUpdate(Wire, frozen=True):
    max_unavailable: int | str = "25%"
    max_surge: int | str = "25%"


class Strategy(Wire, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class Ordinals(Wire, frozen=True):
    start: int = 0


class ControllerSpec(Wire, frozen=True):
    """The fields of every kind of controller in one."""

    replicas: int = 1
    strategy: Strategy = Strategy()
    ordinals: Ordinals = Ordinals()
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = ""
    manual_selector: bool = False
    suspend: bool = False


class ControllerStatus(Wire, frozen=True):
    succeeded: int = 0
    update_revision: str = ""
    conditions: tuple[Condition, ...] = ()


class Controller(Object, frozen=True):
    spec: ControllerSpec = ControllerSpec()
    status: ControllerStatus = ControllerStatus()
