"""Two measures of your own: tessera lab compare --measure examples/lab/measures.py"""


def kilowatts(nodes):
    """A node in use draws 120 W, and 6 W more for each core that is requested."""
    in_use = nodes.requested["pods"] > 0
    return (120 * in_use + 6 * nodes.requested["cpu"] / 1000).sum() / 1000


def late_percent(pods):
    """The pods that waited over a minute, or never started."""
    return 100 * sum(pod["wait"] > 60 or pod["start"] is None for pod in pods) / len(pods)
