"""What went wrong in a user's code, with its file and line."""

import inspect
import traceback
from collections.abc import Callable
from types import CodeType
from typing import Any


def describe_failure(error: BaseException, file: str, line: int | None = None) -> str:
    """An exception with the last line of the user's file that it passed through."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    if isinstance(error, SyntaxError) and not lines:
        return f"{file}:{error.lineno}: SyntaxError: {error.msg}"
    line = lines[-1] if lines else line
    return f"{file}{f':{line}' if line else ''}: {type(error).__name__}: {error}"


def describe_failure_in(function: Callable[..., Any], error: BaseException) -> str:
    """An exception with its line in a hook's file, or the hook's first for a wrong result."""
    code = code_of(function)
    return describe_failure(error, file_of(function), code.co_firstlineno if code else None)


def file_of(function: Callable[..., Any]) -> str:
    code = code_of(function)
    return code.co_filename if code else repr(function)


def code_of(function: Callable[..., Any]) -> CodeType | None:
    return getattr(inspect.unwrap(function), "__code__", None)
