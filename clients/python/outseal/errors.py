"""Defines the client's exceptions. Code that fails, times out or is cancelled raises none."""

from collections.abc import Mapping


class OutsealError(Exception):
    """Outseal refused or failed. The message names the cause, and `code` its kind."""

    run_id: str | None = None
    """This is the failed run's id, if any. `Outseal.seal` takes it if the outbox was kept."""

    def __init__(self, message: str, code: str = "system") -> None:
        super().__init__(message)
        self.code = code


class NotFound(OutsealError):
    """There is no such channel, entry, file or image, or it is out of the token's scope."""


class Denied(OutsealError):
    """The token, the policy or the server's operator does not allow it."""


class Conflict(OutsealError):
    """The channel exists already, its head has moved, or a file and a folder share a name."""


class MergeConflict(Conflict):
    """A merge or an apply changed nothing, because both sides had changed the same paths.

    `paths` lists the first of them, and `reasons` maps each to the way in which it conflicts.
    """

    def __init__(
        self, message: str, code: str = "conflict", reasons: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message, code)
        self.reasons = dict(reasons or {})
        self.paths = list(self.reasons)


class VerificationError(OutsealError):
    """A signature, a link, a digest or a requirement does not hold."""


class InsecureUrl(OutsealError, ValueError):
    """The URL would send the token across a network in the clear."""


def error_of(code: str, message: str) -> OutsealError:
    kinds = {
        "not_found": NotFound,
        "denied": Denied,
        "unauthorized": Denied,
        "conflict": Conflict,
        "damaged": VerificationError,
    }
    # A failed run and the program report this conflict only in their message.
    if code in ("failed", "invalid") and message.endswith("cannot replace it; remove it first"):
        code = "conflict"
    return kinds.get(code, OutsealError)(message, code)


def conflict_in(message: str, reasons: Mapping[str, str]) -> MergeConflict:
    """Returns the exception for conflicts in files, with the first few paths in its message."""
    named = ", ".join(map(repr, list(reasons)[:5])) + ", and more" * (len(reasons) > 5)
    return MergeConflict(f"{message}: {named}", "conflict", reasons)


def failure_of(run_id: str, status: str, cause: str | None) -> OutsealError:
    """Returns the exception for a run that is `failed` or `interrupted`."""
    cause = cause or "its broker died, and its files were not kept"
    error = error_of(status, f"{run_id} {status}: {cause}")
    error.run_id = run_id
    return error
