"""Measures work by counting lines, which unlike time is the same on every run."""

import sys


def lines_run(action):
    lines = []

    def trace(frame, event, _):
        lines.append("/scheduler/" in frame.f_code.co_filename)
        return trace

    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(None)
    return sum(lines)
