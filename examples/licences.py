import asyncio
import sys

from scheduler import post_bind, pre_bind, try_reserve


class LicenceServer:
    """Stands in for a service outside the cluster. Pods return their own seats as they end."""

    free_seats = 2

    async def activate(self, host):
        await asyncio.sleep(0.01)


server = LicenceServer()


def return_seat(pod, node):
    server.free_seats += "licensed" in pod.labels


@try_reserve(name="licences", roll_back=return_seat)
def take_seat(pod, node):
    if "licensed" in pod.labels and not server.free_seats:
        return "no licence seat is free"
    server.free_seats -= "licensed" in pod.labels
    return None


@pre_bind(name="licences", timeout=10)
async def activate(pod, node):
    if "licensed" in pod.labels and not node.simulated:
        await server.activate(node.name)


@post_bind(name="licences")
def announce(pod, node):
    if "licensed" in pod.labels:
        print(f"{pod.name} has a seat on {node.name}", file=sys.stderr)
