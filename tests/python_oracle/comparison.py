"""Run a case on the product, and judge what comes of it."""

import itertools
import linecache
import traceback
import warnings
from typing import NamedTuple

import pypto
import pypto.language as pl

from .cases import differences

ACCEPTED, REFUSED, ORACLE_RAISED, FAULT = "accepted", "refused", "oracle raised", "fault"
FOREIGN_EXCEPTION, PLUGIN_FAILED = "a foreign exception", "a plugin failed"
"""These are faults even where CPython raises."""
FLOOR = 0.8
"""The share of bodies that must be accepted."""
RUNTIME_LIMITS = {"host-access"}
"""Codes of errors by which a runtime refuses a program only once it runs."""
_numbers = itertools.count()
REFUSED_ON_THIS_PATH = "did not run, and"
"""A name that a loop reuses is refused only if the run skips that loop, and what it held before cannot be read."""


class Outcome(NamedTuple):
    """A verdict, a cause that like outcomes share, and the particulars."""

    verdict: str
    cause: str = ""
    detail: str = ""


class _FailedWhileRunning(Exception):
    """The product compiled the body, and then raised a pypto.Error."""


def _call(text, file, arguments, config):
    names = {"pl": pl, "__name__": "body"}
    exec(compile(text, file, "exec"), names)
    try:
        names["main"](*arguments, config=config)
    except pypto.Error as error:
        if error.code in RUNTIME_LIMITS or REFUSED_ON_THIS_PATH in error.cause:
            raise
        names["main"].compile(*arguments, config=config)  # a refusal is raised again here
        raise _FailedWhileRunning from error


def _outcome_of_error(error, file):
    if error.code == "plugin":
        return Outcome(FAULT, PLUGIN_FAILED, str(error))
    if error.span is None or error.span.file != file:
        return Outcome(FAULT, f"an error without a line [{error.code}]", str(error))
    return Outcome(REFUSED, f"[{error.code}] {error.cause}", str(error))


def _outcome_of_call(case, arguments, config):
    file = f"<body {next(_numbers)}>"
    linecache.cache[file] = len(case.text), None, case.text.splitlines(keepends=True), file
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _call(case.text, file, arguments.values(), config)
    except _FailedWhileRunning as failure:
        return Outcome(FAULT, f"an error at run time [{failure.__cause__.code}]", str(failure.__cause__))
    except pypto.Error as error:
        return _outcome_of_error(error, file)
    except Exception as error:
        return Outcome(FAULT, f"{FOREIGN_EXCEPTION}: {type(error).__name__}", traceback.format_exc(limit=-4))
    finally:
        linecache.cache.pop(file, None)
    return Outcome(ACCEPTED)


def compare(case, config):
    arguments = case.arguments()
    outcome = _outcome_of_call(case, arguments, config)
    if outcome.cause.startswith((FOREIGN_EXCEPTION, PLUGIN_FAILED)):
        return outcome
    if isinstance(case.expected, Exception):
        return Outcome(ORACLE_RAISED, type(case.expected).__name__, str(case.expected))
    if outcome.verdict != ACCEPTED:
        return Outcome(ORACLE_RAISED, "UnboundLocalError", outcome.detail) if case.reads_unbound_name else outcome
    wrong = differences(case.expected, arguments)
    if wrong:
        cause = "wrong numbers, with zero for an unbound name" if case.reads_unbound_name else "wrong numbers"
        return Outcome(FAULT, cause, "\n".join(wrong))
    return outcome
