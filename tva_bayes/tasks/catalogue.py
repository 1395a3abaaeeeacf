"""The tasks by name. To add one, add its module and an entry to `TASKS`."""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

import xarray as xr

from tva_bayes.common.errors import InputError, unknown

if TYPE_CHECKING:
    from tva_bayes.tasks.task import Task

REPORT = "report"


class _Entry(NamedTuple):
    class_name: str
    """In the module that has the task's name, which is imported only when it is needed."""
    sign: str
    """A variable that its trials have, and that those of later entries cannot."""


TASKS = {
    REPORT: _Entry("ReportTask", "reported"),
    "change_detection": _Entry("ChangeDetection", "target"),
    "order": _Entry("TemporalOrder", "soa"),
}


def task_named(name: str) -> type[Task[Any, Any]]:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    module = importlib.import_module(f"{__package__}.{name}")
    task: type[Task[Any, Any]] = getattr(module, TASKS[name].class_name)
    return task


def task_name(trials: xr.Dataset, stated: str = REPORT) -> str:
    """That of some trials. They overrule the default, and must agree with any other `stated`."""
    found = next((name for name, entry in TASKS.items() if entry.sign in trials), REPORT)
    if stated not in (REPORT, found):
        raise InputError(f"The task is given as {stated}, but these are trials of {found}.")
    return found


def task_of(trials: xr.Dataset) -> type[Task[Any, Any]]:
    return task_named(task_name(trials))
