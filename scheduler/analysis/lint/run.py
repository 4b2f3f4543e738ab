"""Applies every rule to every object."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from scheduler.analysis.lint import domains, logic, node_choice, required_affinity, spelling
from scheduler.analysis.lint.budgets import BudgetRules
from scheduler.analysis.lint.deprecated import deprecated_labels
from scheduler.analysis.lint.findings import Finding, Note, finding
from scheduler.analysis.lint.newer_fields import newer_fields
from scheduler.analysis.lint.running import broken_now
from scheduler.analysis.lint.subjects import Subject, Surroundings
from scheduler.analysis.lint.validity import missing_classes, validate, within
from scheduler.framework.config import Config
from scheduler.loader.configuration import load_config
from scheduler.loader.entries import Entry, Key
from scheduler.loader.hooks import is_idle_hook
from scheduler.loader.schema.input_kinds import ADMISSION_INPUTS, WORKLOAD_KINDS
from scheduler.loader.templates import mapping_at, template_path
from scheduler.loader.validation.checking import compare, refuse_faults
from scheduler.model import kinds
from scheduler.model.pod import Pod
from scheduler.model.release import Release
from scheduler.sim.admission.defaults import Admission
from scheduler.sim.controllers.autoscaling import autoscaled
from scheduler.sim.controllers.replicas import Replicas
from scheduler.sim.likeness import Likeness
from scheduler.sim.objects import ObjectSet

logger = logging.getLogger(__name__)

_RULES: tuple[Callable[[Subject, Surroundings], Iterator[Note]], ...] = (
    *(logic.contradictions, logic.comparisons, logic.taint_comparisons, logic.empty_rules),
    *(spelling.node_labels, spelling.pod_labels, spelling.taints, spelling.topology_keys),
    *(node_choice.matching_nodes, node_choice.tolerations),
    *(required_affinity.missing_targets, domains.replica_counts, deprecated_labels),
)


def lint(
    entries: Iterable[Entry],
    namespace: str | None = None,
    release: Release | None = None,
    config: Config | None = None,
) -> list[Finding]:
    """The findings in file order. If files hold pods or workloads, a cluster is only context.

    `namespace` narrows what is reported about a cluster. Without a `release`, the reference one
    is assumed.
    """
    usable, findings, invalid = _validated(entries)
    objects = ObjectSet(usable, check=lambda _: None, assume_classes=True)
    valid = [each for each in usable if not invalid[each.key]]
    scaled = {each.key: each for each in autoscaled(valid, quietly=True)}
    objects = objects.amended(scaled.get(each.key, each) for each in usable)
    has_files = any(not each.trusted for each in objects.entries("Pod", *WORKLOAD_KINDS))

    def is_reported(entry: Entry) -> bool:
        return not entry.trusted or (not has_files and namespace in (None, entry.namespace))

    subjects = list(_subjects(objects))
    around = Surroundings(objects, [subject.pod for subject in subjects], config or load_config())
    classes = Admission([each.body for each in objects.entries(*ADMISSION_INPUTS)])
    has_cluster = any(each.trusted for each in usable)
    for subject in subjects:
        if is_reported(subject.entry):
            notes = [note for rule in _RULES for note in rule(subject, around)]
            if caveat := around.schedulers.caveats.get(subject.pod.spec.scheduler_name):
                logger.warning("%s", caveat)
            if not subject.entry.trusted:
                notes += newer_fields(subject, release)
            if has_cluster and not (subject.entry.stored and subject.replicas is None):
                notes += missing_classes(subject.spec, subject.path, classes)
            # What follows from an invalid field is not worth a second finding.
            faults = invalid[subject.entry.key]
            notes = [n for n in notes if not any(within(n, f) or within(f, n) for f in faults)]
            findings += (finding(subject.entry, note) for note in notes)
    for entry in filter(is_reported, objects.entries("Pod")):
        findings += (finding(entry, note) for note in broken_now(objects.record(entry), around))
    budgets = [
        e for e in objects.entries(kinds.BUDGET.name) if is_reported(e) and not invalid[e.key]
    ]
    if budgets:
        rules = BudgetRules(objects, [e for e in subjects if not is_idle_hook(e.entry)], around)
        findings += (finding(entry, note) for entry in budgets for note in rules.notes(entry))
    return sorted(findings, key=lambda f: (f.file or "", f.line or 0, f.object, f.path, f.rule))


def _validated(
    entries: Iterable[Entry],
) -> tuple[list[Entry], list[Finding], defaultdict[Key, list[Note]]]:
    usable: dict[Key, Entry] = {}
    findings: list[Finding] = []
    invalid: defaultdict[Key, list[Note]] = defaultdict(list)
    clean: set[bytes] = set()
    for entry in entries:
        notes: list[Note] = []
        if entry.trusted:
            refuse_faults(entry)
        elif (likeness := Likeness(entry).key) not in clean:
            entry, notes = validate(entry)
            if likeness and not notes:
                clean.add(likeness)
            invalid[entry.key] = [note for note in notes if note.rule == "invalid-field"]
        earlier = usable.get(entry.key)
        if earlier and not earlier.trusted and earlier.body != entry.body:
            message = f"replaces the one at {earlier.where()}, of which only the fields are checked"
            notes.append(Note("duplicate-object", False, "metadata.name", message))
        usable[entry.key] = entry
        findings += (finding(entry, note) for note in notes)
    return list(usable.values()), findings, invalid


def _subjects(objects: ObjectSet) -> Iterator[Subject]:
    """Each workload, and one pod of every controller that is not among the objects."""
    for workload in objects.workloads:
        owner = workload.controller
        if not owner or not objects.entry(owner[0], workload.namespace, owner[1]):
            replicas = Replicas(objects, workload, checked=True)
            yield _subject(workload.entry, replicas.mint(0).pod, replicas)
    seen = set()
    for entry in objects.entries("Pod"):
        pod: Pod = objects.record(entry)
        owners = objects.ownership.owners_of(pod)
        if pod.finished or any(objects.entry(*owner) or owner in seen for owner in owners):
            continue
        seen.update(owners[:1])
        yield _subject(entry, pod, None)


def _subject(entry: Entry, pod: Pod, replicas: Replicas | None) -> Subject:
    path = f"{template_path(entry.kind)}.spec".lstrip(".")
    with entry.blamed():
        return Subject(entry, mapping_at(compare(entry).data, path), path, pod, replicas)
