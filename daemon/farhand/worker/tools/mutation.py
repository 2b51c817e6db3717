"""What the daemon asks about mutations whose answer it may have missed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.commit.intent_log import IntentLog, discard, wait_for_lock
from farhand.worker.commit.recovery import conclude
from farhand.worker.system.primitives import File
from farhand.worker.system.private import INTENT_LOGS, NoRoom

if TYPE_CHECKING:
    from farhand.worker.contract import operations


@implements(lambda: operations.MUTATION_SETTLE)
def mutation_settle(call: Call, request: operations.Settle) -> operations.Verdict:
    """The outcome of a mutation, which from now on can no longer change."""
    private = call.machine.private

    def lock(file: File) -> bool:
        if not file.try_lock():
            file.evict()
            wait_for_lock([file], call.check)
        return True

    with IntentLog(call.machine, request.name) as log:
        while not log.take(lock):
            try:
                log.create()
            except NoRoom as error:
                if private.epoch_lasts(request.epoch):
                    raise  # it can be settled once there is room
                return {"outcome": "unknown", "reason": error.message}
        # With an empty log the mutation never began, but only if no log can have been lost since.
        return conclude(call.machine, log, intact=private.epoch_lasts(request.epoch))


@implements(lambda: operations.MUTATION_FORGET)
def mutation_forget(call: Call, request: operations.Forget) -> operations.NoResult:
    """Drop the logs of mutations whose outcome the daemon has. Undo data of a torn file stays."""
    logs = call.machine.private.find(*(f"{INTENT_LOGS}/{name}" for name in request.names))
    discard(call.machine, *logs)
    return {}
