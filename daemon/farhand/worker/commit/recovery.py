"""Finding out how an unacknowledged mutation ended, and clearing up after a worker that died."""

from __future__ import annotations

from contextlib import ExitStack, suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.system.primitives import identity_of
from farhand.worker.system.versions import ABSENT, snapshot

from .intent_log import LANDED, TORN, UNDONE, UNKNOWN, Note, discard, inode_marker, wait_for_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.system.machine import Machine
    from farhand.worker.system.primitives import File


def settle(call: Call, *, name: str, epoch: str | None) -> Fields:
    """The outcome of a mutation, which from now on can no longer change.

    `epoch` is the one that its worker had, if that is recent enough for its note to have been kept.
    """
    machine = call.machine
    if machine.state is None:
        return {"outcome": UNKNOWN, "reason": "the host has no directory for notes"}
    # Without a note the mutation never began, but only if no note can have been lost since.
    intact = epoch is not None and epoch == machine.current_epoch()
    machine.private("notes")
    note = Note(machine, name)
    with note.file:
        if not note.file.try_lock():
            note.file.evict()
            wait_for_lock([note.file], call.check)
        return _conclude(machine, note, intact=intact)


def sweep(machine: Machine) -> None:
    """Conclude every note that a dead worker left open."""
    system = machine.system
    for name, kind in system.entries(f"{machine.state}/notes"):
        if kind == "file":
            with suppress(OSError, FarhandError):
                note = Note(machine, name, create=False)
                with note.file:
                    # An empty note may be one that a live worker is about to lock.
                    if note.file.opened.size and note.file.try_lock():
                        _conclude(machine, note, intact=True)


def repair(call: Call, marker: str, file: File) -> None:
    """Deal with an abandoned in-place write to `file`, which the caller has locked."""
    machine = call.machine
    name = call.system.readlink(marker)
    try:
        note = Note(machine, name, create=False)
    except FileNotFoundError:
        return discard(machine, marker)
    with note.file:
        if not note.file.try_lock():
            return  # another worker is concluding it, and needs the file's lock to do so
        verdict = _conclude(machine, note, intact=True, locked=file)
    if verdict["outcome"] == TORN:
        raise FarhandError("fenced", verdict["reason"], fence=name)
    discard(machine, marker)


def forget(call: Call, *, names: list[str]) -> Fields:
    """Drop the notes of mutations whose outcome the daemon has. Undo data of a torn file stays."""
    discard(call.machine, *(f"{call.machine.state}/notes/{name}" for name in names))
    return {}


def _conclude(machine: Machine, note: Note, *, intact: bool, locked: File | None = None) -> Fields:
    records = note.records()
    if records is None:
        return {"outcome": UNKNOWN, "reason": "the host had no room for the mutation's note"}
    verdicts = [record for record in records if "outcome" in record]
    if verdicts and verdicts[-1]["outcome"] != TORN:
        verdict = verdicts[-1]
    else:
        verdict = _judge(machine, note, records, intact=intact, locked=locked)
        if verdict not in verdicts:
            note.add(**verdict)
    if verdict["outcome"] != TORN:
        for record in records:
            if "scratch" in record:
                discard(machine, record["scratch"])
            elif record.get("intent") == "in_place" and _is_marked(machine, note, record):
                discard(machine, inode_marker(machine, record["identity"]))
    return verdict


def _judge(
    machine: Machine, note: Note, records: list[Fields], *, intact: bool, locked: File | None
) -> Fields:
    intents = [index for index, record in enumerate(records) if "intent" in record]
    if not intents:
        if intact:
            return {"outcome": UNDONE}
        return {"outcome": UNKNOWN, "reason": "the host has restarted, or its notes were removed"}
    intent, later = records[intents[-1]], records[intents[-1] + 1 :]
    steps = [record["step"] for record in later if "step" in record]
    if steps:
        outcome = steps[-1]
    elif intent["intent"] == "in_place":
        outcome = _judge_in_place(machine, note, intent, locked)
    elif intent["intent"] == "rename":
        outcome = _judge_rename(machine, intent)
    else:
        outcome = _judge_by_name(machine, intent)
    if outcome == TORN:
        reason = (
            f"a write to {intent['path']} was cut short and the file has been changed since; "
            f"its earlier content is in {intent['old']} on the host"
        )
        return {"outcome": TORN, "reason": reason}
    if outcome == UNKNOWN:
        return {"outcome": UNKNOWN, "reason": "such a write leaves nothing to go by"}
    # One file among many has no result, and its batch is safe to do again.
    if outcome == LANDED and intent["result"] is not None:
        return {"outcome": LANDED, "result": intent["result"]}
    return {"outcome": UNDONE}


def _judge_rename(machine: Machine, intent: Fields) -> str:
    """Only the rename takes the staged file away, unless a stranger tidied up."""
    if machine.system.stat_or_none(intent["staged"], follow=False) is not None:
        return UNDONE
    try:
        with machine.system.open(intent["path"]) as file:
            version = snapshot(file)[0]
    except FileNotFoundError:
        version = ABSENT
    same_content = intent["result"] is not None and intent["result"]["version"] == version
    return UNDONE if version == intent["old"] and not same_content else LANDED


def _judge_by_name(machine: Machine, intent: Fields) -> str:
    """A removal or a move has happened if the file no longer has its name."""
    if intent["intent"] != "unlink":
        return UNKNOWN
    found = machine.system.stat_or_none(intent["path"], follow=False)
    return UNDONE if found is not None and identity_of(found) == intent["identity"] else LANDED


def _judge_in_place(machine: Machine, note: Note, intent: Fields, locked: File | None) -> str:
    from .in_place import recover

    system = machine.system
    if not _is_marked(machine, note, intent):
        return UNDONE  # the first byte is written only once the marker is there
    with ExitStack() as stack:
        try:
            old, new = (stack.enter_context(system.open(intent[k])) for k in ("old", "new"))
            file = locked or stack.enter_context(system.open(intent["path"], write=True))
        except FileNotFoundError:
            return TORN
        if locked is None:
            wait_for_lock([file], lambda: None)
        return recover(file, old, new, intent["mode"])


def _is_marked(machine: Machine, note: Note, intent: Fields) -> bool:
    """A marker for the same file can also be a later mutation's."""
    try:
        return machine.system.readlink(inode_marker(machine, intent["identity"])) == note.name
    except FileNotFoundError:
        return False
