"""Errors that a user can act on. Each message is one line that names the cause and the fix."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class ReliefkitError(Exception):
    """The root of every error that reliefkit raises on purpose."""


class InputError(ReliefkitError):
    """A file or an option cannot be used."""


class OutputError(ReliefkitError):
    """The result cannot be written where it was asked for."""


class ModelError(ReliefkitError):
    """A model cannot be found, trusted or run."""


class BatchError(ReliefkitError):
    """Some of several inputs failed, with a line for each in the message. The others' results were written."""

    def __init__(self, errors: Sequence[ReliefkitError], results: Sequence[object]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors = errors
        self.results = results


def require(module: str, *, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ReliefkitError(f"{purpose} needs {module}. Install reliefkit with its `{extra}` extra.")


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
