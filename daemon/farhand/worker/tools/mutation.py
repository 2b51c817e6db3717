"""What the daemon asks about mutations whose answer it may have missed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.commit.intent_log import IntentLog, discard, log_path, wait_for_lock
from farhand.worker.commit.recovery import conclude
from farhand.worker.system.machine import INTENT_LOGS

if TYPE_CHECKING:
    from farhand.worker.contract import operations


@implements(lambda: operations.MUTATION_SETTLE)
def mutation_settle(call: Call, request: operations.Settle) -> operations.Verdict:
    """The outcome of a mutation, which from now on can no longer change."""
    machine = call.machine
    if machine.private_directory is None:
        return {"outcome": "unknown", "reason": "the host has no directory for intent logs"}
    # Without a log the mutation never began, but only if no log can have been lost since.
    intact = request.epoch is not None and request.epoch == machine.current_epoch()
    machine.private_subdirectory(INTENT_LOGS)
    log = IntentLog(machine, request.name)
    with log.file:
        if not log.file.try_lock():
            log.file.evict()
            wait_for_lock([log.file], call.check)
        return conclude(machine, log, intact=intact)


@implements(lambda: operations.MUTATION_FORGET)
def mutation_forget(call: Call, request: operations.Forget) -> operations.NoResult:
    """Drop the logs of mutations whose outcome the daemon has. Undo data of a torn file stays."""
    discard(call.machine, *(log_path(call.machine, name) for name in request.names))
    return {}
