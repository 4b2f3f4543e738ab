from scheduler import post_filter


@post_filter
def evict_youngest(pod, nodes):
    """Best-effort pods give way to others of any priority. The youngest lose the least work."""
    if pod.labels.get("tier") == "best-effort":
        return None
    expendable = [p for pods in nodes.pods for p in pods if p.labels.get("tier") == "best-effort"]
    return sorted(expendable, key=lambda p: p.created, reverse=True)
