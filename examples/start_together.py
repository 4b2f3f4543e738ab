from collections import Counter

from scheduler import Stateful, Wait


class StartTogether(Stateful, name="start_together"):
    """Pods labelled `team` are bound once `team-size` of them have a node."""

    def __init__(self):
        self.placed = Counter()

    def reserve(self, pod, node):
        self.placed[pod.namespace, pod.labels.get("team")] += 1

    def release(self, pod, node):
        self.placed[pod.namespace, pod.labels.get("team")] -= 1

    def pre_filter(self, pod, nodes):
        if "team" in pod.labels and not pod.labels.get("team-size", "").isdigit():
            return "a team needs the label team-size"
        return None

    def permit(self, pod, node, *, seconds: float = 30):
        team = pod.labels.get("team")
        if team and self.placed[pod.namespace, team] < int(pod.labels["team-size"]):
            return Wait(f"team {team} is not complete", seconds=seconds)
        return None
