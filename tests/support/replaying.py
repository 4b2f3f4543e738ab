"""Replays a tiny trace in the lab, with feeds."""

from scheduler.lab import compare


def replay(folder, plugin, arrivals, plugins=(), **feeds):
    """Pods `p0`, `p1` and so on arrive at these times, on the nodes `a` and `b`, and stay."""
    nodes, pods = folder / "nodes.csv", folder / "pods.csv"
    nodes.write_text("sn,cpu_milli,memory_mib\na,4000,8192\nb,4000,8192\n")
    rows = "".join(f"p{i},100,100,{time}\n" for i, time in enumerate(arrivals))
    pods.write_text("name,cpu_milli,memory_mib,creation_time\n" + rows)
    return compare(
        {"it": plugin},
        nodes=nodes,
        pods=pods,
        protocol="replay",
        plugins=plugins,
        feeds=feeds,
        seeds=1,
        jobs=1,
        placements=True,
        progress=False,
    )
