"""DynamicResources: places a pod where its claims can be given devices, and allocates those."""

from scheduler.framework.plugin import Plugin
from scheduler.plugins.dynamic_resources import binder, placement

PLUGIN = Plugin(
    placement.NAME,
    (
        placement.claims_exist,
        placement.claims_are_usable,
        placement.without_devices,
        placement.release_idle_claim,
        binder.assume_devices,
        binder.write_claims,
    ),
)
