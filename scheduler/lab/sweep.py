"""Runs an experiment's jobs, skipping those whose runs are already saved in its folder."""

import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext

from scheduler.lab.executors import Executors
from scheduler.lab.folder import Folder
from scheduler.lab.runs import Job, Run
from scheduler.report.progress import showing_progress


def finish(
    jobs: Sequence[Job],
    folder: Folder | None,
    executors: Executors,
    *,
    fresh: bool,
    progress: bool,
) -> dict[str, Run]:
    by_key = {job.key: job for job in jobs}
    runs = {key: run for key in by_key if folder and not fresh and (run := folder.finished(key))}
    missing = [job for key, job in by_key.items() if key not in runs]
    if runs and progress:
        print(f"Resuming with {len(runs)} of {len(by_key)} runs finished", file=sys.stderr)
    bar = showing_progress("Runs", _print_each_tenth) if progress else nullcontext(lambda *_: None)
    with bar as show, closing(executors.perform(missing)) as ending:
        if not runs:
            show(0, len(by_key))
        for run, reusable in ending:
            runs[run.key] = run
            if folder and reusable:
                folder.keep(run)
            show(len(runs), len(by_key))
    return runs


def _print_each_tenth(done: int, total: int) -> None:
    if 10 * done // total > 10 * (done - 1) // total:
        print(f"{done} of {total} runs", file=sys.stderr)
