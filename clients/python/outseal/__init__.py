"""Run untrusted code in fresh containers, and keep what it leaves in a signed store.

Adapters are in `outseal.autogen`, `outseal.ag2`, `outseal.crewai` and `outseal.langchain`.
"""

from outseal.aio import (
    AsyncCellOutput,
    AsyncCellRun,
    AsyncChannel,
    AsyncJob,
    AsyncOutseal,
    AsyncRun,
    AsyncSession,
    AsyncSessionJob,
)
from outseal.cell import Cell, CellException, CellOutput
from outseal.client import CellRun, Channel, Job, Outseal, Run
from outseal.errors import (
    Conflict,
    Denied,
    MergeConflict,
    NotFound,
    OutsealError,
    VerificationError,
)
from outseal.options import Filters, Options, RunOptions, SessionOptions, Settings
from outseal.results import Applied, Change, Entry, File, LiveRun, Output, SessionInfo
from outseal.session import Session, SessionJob

__all__ = [
    "Applied",
    "AsyncCellOutput",
    "AsyncCellRun",
    "AsyncChannel",
    "AsyncJob",
    "AsyncOutseal",
    "AsyncRun",
    "AsyncSession",
    "AsyncSessionJob",
    "Cell",
    "CellException",
    "CellOutput",
    "CellRun",
    "Change",
    "Channel",
    "Conflict",
    "Denied",
    "Entry",
    "File",
    "Filters",
    "Job",
    "LiveRun",
    "MergeConflict",
    "NotFound",
    "Options",
    "Output",
    "Outseal",
    "OutsealError",
    "Run",
    "RunOptions",
    "Session",
    "SessionInfo",
    "SessionJob",
    "SessionOptions",
    "Settings",
    "VerificationError",
]
