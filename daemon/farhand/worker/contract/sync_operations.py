"""What the daemon asks of a worker for a sync. Names are relative to the top, as in a copy."""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct

from farhand.protocol import results
from farhand.protocol.methods import Operation

from .copy_operations import Batch, Entry, Outcomes, Problem
from .operations import NoResult, OnPath, PathText

NameAndKind = tuple[PathText, results.Kind]


class Selection(OnPath):
    """The part of a source that is synced."""

    exclude: list[str]
    all: bool


class List(Selection):
    changed: list[str] | None  # the only names that can have changed, with all beneath them


class Listed(Entry, total=False):
    digest: Annotated[str, Meta(max_length=64)]  # of a file's content, or of a link's target
    base: Annotated[str, Meta(max_length=64)]  # its digest when a sync brought it, if that differs


class Span(TypedDict):
    """Every name that the source's directory has after `after`, up to `last` if there is one."""

    directory: PathText
    after: PathText
    last: PathText | None


class ListPart(TypedDict):
    real: PathText
    identity: str
    entries: list[Listed]
    spans: list[Span]  # those that the entries complete


class ListSummary(TypedDict):
    hidden: int
    ignored: int
    ignored_examples: Annotated[list[PathText], Meta(max_length=5)]
    empty: bool


class Lacks(Selection):
    entries: list[NameAndKind]


class Lacking(TypedDict):
    lacks: list[bool]


class Place(Struct):
    """What a sync's first comparison needs to find the destination."""

    path: str
    source_name: str
    source_real: str
    source_identity: str | None  # None if the source is on another machine
    deletes: bool


class Compare(Struct):
    root: str | None
    place: Place | None  # in place of `root`
    entries: list[tuple[str, results.Kind, int, str]]  # each with its mode and its digest
    spans: list[tuple[str, str, str | None]]  # in which to look for what the source lacks
    dry_run: bool
    force: bool
    sync_id: str
    unfinished: str | None = None  # a directory with more names in the next comparison
    bases: dict[str, str] | None = None  # by name, for the entries that were listed with one


class Difference(Problem, total=False):
    index: Annotated[int, Meta(ge=0)]  # among the entries
    conflict: str  # why what is there must stay
    respelled: bool  # the destination takes the name for another that it has, as in another case
    in_the_way: results.Kind  # what has the name, and must be removed first
    action: Literal["created", "updated"]  # a directory is dealt with already
    version: str  # of the file or link that is there
    sets_mode: bool  # whether that file is to take the source's mode
    closed_mode: Annotated[int, Meta(ge=0, le=0o7777)]  # for a directory, once it has been filled


class Extra(TypedDict):
    """What only the destination has."""

    name: PathText
    type: results.Kind
    version: NotRequired[Annotated[str, Meta(max_length=200)]]  # unless there is a `conflict`
    conflict: NotRequired[str]


class Extras(TypedDict):
    extras: list[Extra]


class Compared(TypedDict):
    root: PathText
    differences: list[Difference]


class Note(OnPath):
    mode: int
    versions: list[str]


class Removal(Struct):
    entries: list[tuple[str, results.Kind, str | None]]  # each path, and the version it must have


SYNC_LIST = Operation("sync_list", List, ListSummary)
SYNC_LACKS = Operation("sync_lacks", Lacks, Lacking)
SYNC_COMPARE = Operation("sync_compare", Compare, Compared)
SYNC_WRITE = Operation("sync_write", Batch, Outcomes)
SYNC_NOTE = Operation("sync_note", Note, NoResult)
SYNC_REMOVE = Operation("sync_remove", Removal, Outcomes)
