"""GangScheduling: places all of a PodGroup's minimum in one step, or none of it."""

from scheduler.framework.plugin import Plugin
from scheduler.plugins.gang_scheduling import domains, planning

PLUGIN = Plugin(domains.NAME, (planning.plan_gang, domains.outside_its_domain))
