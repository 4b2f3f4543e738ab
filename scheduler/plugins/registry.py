"""The default profile. The order decides which plugin a rejected node is blamed on."""

from scheduler.framework.plugin import Plugin
from scheduler.plugins import (
    balanced_allocation,
    default_preemption,
    dynamic_resources,
    gang_scheduling,
    image_locality,
    inter_pod_affinity,
    node_affinity,
    node_declared_features,
    node_name,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    node_volume_limits,
    pod_topology_spread,
    priority_sort,
    scheduling_gates,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)

BUILTIN_PLUGINS = (
    scheduling_gates.PLUGIN,
    priority_sort.PLUGIN,
    Plugin("DefaultBinder", other_points=("bind",)),  # the engine's driver binds
    gang_scheduling.PLUGIN,
    node_unschedulable.PLUGIN,
    node_name.PLUGIN,
    taint_toleration.PLUGIN,
    node_affinity.PLUGIN,
    node_ports.PLUGIN,
    node_resources_fit.PLUGIN,
    volume_restrictions.PLUGIN,
    node_volume_limits.PLUGIN,
    volume_binding.PLUGIN,
    volume_zone.PLUGIN,
    pod_topology_spread.PLUGIN,
    inter_pod_affinity.PLUGIN,
    dynamic_resources.PLUGIN,
    default_preemption.PLUGIN,
    balanced_allocation.PLUGIN,
    image_locality.PLUGIN,
    node_declared_features.PLUGIN,
)
