"""The annotations that records keep."""

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
"""kubectl's copy of the whole object. It is large, and can hold secrets."""


def without_last_applied(annotations: dict[str, str]) -> dict[str, str]:
    if LAST_APPLIED not in annotations:
        return annotations
    return {key: text for key, text in annotations.items() if key != LAST_APPLIED}
