"""VolumeBinding: places a pod where its volumes can be had, and binds its claims before it."""

from scheduler.framework.plugin import Plugin
from scheduler.plugins.volume_binding import binder, placement

PLUGIN = Plugin(
    placement.NAME,
    (
        placement.claims_are_usable,
        placement.without_volumes,
        placement.storage_capacity,
        binder.assume_volumes,
        binder.bind_volumes,
    ),
    other_points=("preScore",),
    check=placement.check_shape,
)
