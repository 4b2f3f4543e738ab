"""Every field of a KubeSchedulerConfiguration, with kube-scheduler's defaults and bounds."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Percentage = Annotated[int, Meta(ge=0, le=100)]
Positive = Annotated[int, Meta(gt=0, lt=2**31)]
Natural = Annotated[int, Meta(ge=0, lt=2**31)]


class Section(Struct, rename="camel", frozen=True):
    pass


class PluginEntry(Section, frozen=True):
    name: str
    weight: Natural = 0


class PluginSet(Section, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class PluginSets(Struct, frozen=True):
    """Named as in the file, because these are also the names of the extension points."""

    multiPoint: PluginSet = PluginSet()
    preEnqueue: PluginSet = PluginSet()
    queueSort: PluginSet = PluginSet()
    preFilter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    postFilter: PluginSet = PluginSet()
    preScore: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    preBind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    postBind: PluginSet = PluginSet()


class PluginConfig(Section, frozen=True):
    name: str
    args: dict[str, Any] = {}


class ProfileSection(Section, frozen=True):
    scheduler_name: Annotated[str, Meta(min_length=1)] | None = None
    percentage_of_nodes_to_score: Percentage = 100
    plugins: PluginSets = PluginSets()
    plugin_config: tuple[PluginConfig, ...] = ()


class ClientConnection(Section, frozen=True):
    kubeconfig: str = ""
    qps: float = 0
    burst: Natural = 0
    content_type: str | None = None
    accept_content_types: str | None = None


class LeaderElection(Section, frozen=True):
    leader_elect: bool = False
    lease_duration: str = "15s"
    renew_deadline: str = "10s"
    retry_period: str = "2s"
    resource_lock: Literal["leases"] = "leases"
    resource_name: str = ""
    resource_namespace: str = ""


class ExtenderTls(Section, frozen=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: str = ""
    key_data: str = ""
    ca_data: str = ""


class ManagedResource(Section, frozen=True):
    name: str
    ignored_by_scheduler: bool = False


class Extender(Section, frozen=True):
    url_prefix: str = ""
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    bind_verb: str = ""
    weight: int = 0
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: ExtenderTls | None = None
    http_timeout: str = ""
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False


class ConfigFile(Section, frozen=True):
    api_version: Literal["kubescheduler.config.k8s.io/v1"] = "kubescheduler.config.k8s.io/v1"
    kind: Literal["KubeSchedulerConfiguration"] = "KubeSchedulerConfiguration"
    profiles: tuple[ProfileSection, ...] = ()
    pod_initial_backoff_seconds: Positive = 1
    pod_max_backoff_seconds: Positive = 10
    client_connection: ClientConnection = ClientConnection()
    leader_election: LeaderElection = LeaderElection()
    percentage_of_nodes_to_score: Percentage = 100
    parallelism: Positive | None = None
    enable_profiling: bool = False
    enable_contention_profiling: bool = False
    delay_cache_until_active: bool = False
    extenders: tuple[Extender, ...] = ()

    def __post_init__(self) -> None:
        if self.pod_max_backoff_seconds < self.pod_initial_backoff_seconds:
            raise ValueError("podMaxBackoffSeconds: must be at least podInitialBackoffSeconds")
