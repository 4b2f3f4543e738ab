from scheduler import queue_sort


@queue_sort
def shortest_job_first(pod, *, unknown: float = 3600):
    return float(pod.annotations.get("example.com/expected-seconds", unknown))
