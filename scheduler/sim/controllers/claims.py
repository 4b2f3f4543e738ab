"""What the volume controllers would do for claims that no cluster has seen yet."""

from collections.abc import Iterator
from typing import Any

from msgspec import structs

from scheduler.loader.entries import Entry, Object
from scheduler.model import kinds
from scheduler.model.storage import Claim, Reach, Volume
from scheduler.sim.objects import ObjectSet

Added = tuple[Entry, Any]


def ephemeral_claims(namespace: str, pod: str, uid: str, spec: Object) -> Iterator[Entry]:
    owners = {"ownerReferences": [{"kind": "Pod", "name": pod, "uid": uid, "controller": True}]}
    for volume in spec.get("volumes", ()):
        if "ephemeral" in volume:
            template = volume["ephemeral"].get("volumeClaimTemplate", {})
            body = template | {"metadata": template.get("metadata", {}) | owners}
            yield Entry(kinds.CLAIM.name, namespace, f"{pod}-{volume.get('name')}", body)


def provisioned(objects: ObjectSet, entry: Entry, claim: Claim) -> list[Added]:
    """A new claim, with its volume if the class makes one at once, wherever the class allows."""
    given = objects.entry(kinds.STORAGE_CLASS.name, "", claim.storage_class)
    storage_class = given and objects.record(given)
    if not storage_class or storage_class.waits_for_pod or not storage_class.provisioner:
        return [(entry, claim)]
    name = f"pvc-{entry.namespace}-{entry.name}"
    spec = {
        "storageClassName": claim.storage_class,
        "claimRef": {"namespace": entry.namespace, "name": entry.name},
        "csi": {"driver": storage_class.provisioner, "volumeHandle": name},
    }
    made = Entry(kinds.VOLUME.name, "", name, {"spec": spec})
    volume = structs.replace(objects.read(made), reach=Reach(storage_class.nodes))
    return [(made, volume), (entry, structs.replace(claim, volume=name, bound=True))]


def completed(objects: ObjectSet) -> Iterator[Added]:
    """A claim and a volume in files, of which one names the other, are bound."""
    volumes: dict[str, Volume] = {each.key: each for each in objects.of(kinds.VOLUME)}
    promised = {each.claim: each for each in volumes.values()}
    for entry in objects.entries(kinds.CLAIM.name):
        claim: Claim = objects.record(entry)
        volume = volumes.get(claim.volume) if claim.volume else promised.get(claim.key)
        if volume and volume.claim in ("", claim.key) and not (claim.bound or entry.stored):
            yield entry, structs.replace(claim, volume=volume.key, bound=True)
            if not volume.claim and (given := objects.entry(kinds.VOLUME.name, "", volume.key)):
                yield given, structs.replace(volume, claim=claim.key, available=False)
