"""Runs the files of kubernetes' scheduler_perf benchmark on both schedulers."""
