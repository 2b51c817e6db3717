"""What the daemon asks of a worker, besides the methods that it passes on as they came."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct

from farhand.protocol import results
from farhand.protocol.methods import Operation
from farhand.protocol.requests import MAX_PATH_CHARACTERS, OnJob, Size
from farhand.worker.contract.rules import PathRule

PathText = Annotated[str, Meta(max_length=MAX_PATH_CHARACTERS)]
Outcome = Literal["landed", "undone", "torn", "unknown"]


class NoRequest(Struct):
    pass


class NoResult(TypedDict):
    pass


class OnPath(Struct):
    path: str


class Read(OnPath):
    offset: int = 1
    limit: int | None = None
    stream: bool = False
    column: int = 1
    encoding: str | None = None
    skip: int = 0  # the bytes of a stream that arrived before its link was lost


class ReadPart(TypedDict):
    data: bytes
    version: str


class Expected(Struct):
    """The SHA-256 that the first `size` bytes of an upload must have."""

    size: int
    sha256: bytes


class Upload(Struct):
    """A file that `upload_stage` holds."""

    path: str
    identity: str
    size: int
    expected: Expected | None = None  # if it was put together from an older version


class Mode(Struct):
    """The mode of a copy's source."""

    bits: int
    forced: bool  # whether a file that exists takes it too


class Write(OnPath):
    content: bytes = b""
    upload: Upload | None = None  # in place of `content`
    in_place: bool = False
    encoding: str | None = None
    dry_run: bool = False
    validate: str | None = None
    mode: Mode | None = None
    mtime_ns: int | None = None
    within: str | None = None  # a directory that no link may lead the path out of
    unshares: bool = False  # whether the file's other hard links keep the old content


class Commit(results.Result):
    """What the result of every mutation of content holds."""

    version: str
    previous_version: str
    size: int
    created: bool
    in_place: bool
    dry_run: NotRequired[bool]


class Transacted(TypedDict):
    """What the result of a transaction holds besides its own fields."""

    # For each file that was locked, its old and its new version, or None if it was left alone.
    versions: NotRequired[list[tuple[str, str] | None]]


class Written(results.WriteResult, Commit):
    pass


class Edited(results.EditResult, Commit):
    pass


class StartJob(Struct):
    job: str
    command: str
    env: dict[str, str]
    token: str = ""  # the same in each attempt at one start
    wait: float = 0
    pattern: str | None = None
    terminal: Size | None = None
    login: bool = False


class SendToJob(Struct):
    job: str
    typist: str  # the same in each attempt, so that the keys are typed once
    text: str
    key_names: list[str]
    pattern: str | None
    quiet: float | None
    run: str | None = None


class Drawn(TypedDict):
    """Output that draws a terminal's screen, for the daemon to render."""

    drawing: Annotated[bytes, Meta(max_length=1 << 20)]
    size: Size


class JobOutput(results.JobOutputResult, total=False):
    screen: Drawn  # if the program has taken the whole screen


class JobScreen(results.JobResult):
    screen: Drawn


class TerminalPart(TypedDict):
    data: bytes
    next_offset: int
    typed: int  # how many bytes the terminal has taken from this typist
    skipped: int


class ReadJobLog(Struct):
    job: str
    offset: int
    stream: bool
    follow: bool
    render: bool = False
    run: str | None = None  # from a `JobRun`, when the call is sent again


class WaitForJob(Struct):
    job: str
    run: str | None = None
    pattern: str | None = None
    offset: int | None = None
    render: bool = False
    port: int | None = None


class JobRun(TypedDict):
    """The first part of a call that watches a job, whose name could be used again meanwhile."""

    run: str


class JobLogPart(TypedDict):
    data: bytes
    next_offset: int


class Workspace(Struct):
    env: dict[str, str]  # the variables that commands get already
    wanted: dict[str, str]  # those whose values are to be expanded


WORKSPACE = Operation("workspace", Workspace, results.WorkspaceResult)
BASH_LINGER = Operation("bash_linger", OnJob, NoResult)
READ = Operation("read", Read, results.ReadResult)
WRITE = Operation("write", Write, results.WriteResult)
JOB_START = Operation("job_start", StartJob, JobOutput)
JOB_SEND = Operation("job_send", SendToJob, JobOutput)
JOB_SCREEN = Operation("job_screen", OnJob, JobScreen)
JOB_LOGS = Operation("job_logs", ReadJobLog, results.JobLogsResult)
JOB_WAIT = Operation("job_wait", WaitForJob, results.JobOutputResult)


# Questions about the host, its policy and its mutations.


class HostDescription(TypedDict):
    shell: str
    rg: str | None
    private_directory: str | None
    profile_problem: str | None
    groups_problem: str | None
    agent: str | None  # the socket that commands are given
    agent_problem: str | None
    agent_link_problem: str | None


class Finding(TypedDict):
    name: Literal["replace", "attributes", "locks", "case"]
    ok: bool
    detail: str


class Findings(TypedDict):
    findings: Annotated[list[Finding], Meta(max_length=4)]


class Judge(OnPath):
    write: bool
    whole_tree: bool
    tries_spellings: bool


class SealedFile(TypedDict):
    sha256: str
    executable: bool


class Manifest(TypedDict):
    path: str
    files: dict[str, SealedFile]
    links: dict[str, str]


class Settle(Struct):
    name: str
    epoch: str | None  # that its worker had; None if its intent log may have expired since


class Verdict(TypedDict):
    outcome: Outcome
    result: NotRequired[Mapping[str, Any] | None]
    reason: NotRequired[str]


class Forget(Struct):
    names: list[str]


MountRow = tuple[
    str, str, str, str
]  # the device, what is mounted, where, and the kind of filesystem


class ViewDescription(TypedDict):
    mounts: list[MountRow]
    instance: str  # it changes when a container is replaced


class ResolvedRules(TypedDict):
    rules: list[PathRule]


VIEW_DESCRIBE = Operation("view_describe", NoRequest, ViewDescription)
VIEW_RULES = Operation("view_rules", NoRequest, ResolvedRules)
HOST_PING = Operation("host_ping", NoRequest, NoResult)
HOST_DESCRIBE = Operation("host_describe", NoRequest, HostDescription)
FILESYSTEM_EXAMINE = Operation("filesystem_examine", OnPath, Findings)
POLICY_JUDGE = Operation("policy_judge", Judge, results.PathResult)
SEAL_MANIFEST = Operation("seal_manifest", OnPath, Manifest)
MUTATION_SETTLE = Operation("mutation_settle", Settle, Verdict)
MUTATION_FORGET = Operation("mutation_forget", Forget, NoResult)


# History.


class Choose(Struct):
    """The selectors of `diff` and `undo`."""

    path: str | None
    client: str | None
    since: float | None
    change: str | None
    to: str | None
    owner: str | None  # whose changes alone may be chosen
    render: bool  # whether the diff has the caps for a model
    dry_run: bool = False
    force: bool = False


DIFF = Operation("diff", Choose, results.DiffResult)
UNDO = Operation("undo", Choose, results.UndoResult)
FORGET = Operation("forget", Choose, results.UndoResult)


# Forwards.


class OnPort(Struct):
    port: int


class Probed(TypedDict):
    listening: bool | None
    network: str


class TunnelPart(TypedDict):
    data: Annotated[bytes, Meta(max_length=1 << 20)]  # records, as the call's input is too


FORWARD_PROBE = Operation("forward_probe", OnPort, Probed)
FORWARD_TUNNEL = Operation("forward_tunnel", OnPort, NoResult)


# Language servers.


class Stamps(Struct):
    limit: int


class StampsPart(TypedDict):
    stamps: dict[PathText, Annotated[str, Meta(max_length=64)]]  # each changes when its file does


class Stamped(TypedDict):
    truncated: bool


LSP_STAMPS = Operation("lsp_stamps", Stamps, Stamped)


# Uploads.


class Stage(OnPath):
    name: str  # of the intent log that tells a later worker which file to remove
    mode: int | None
    resumable: bool
    within: str | None


class Staged(TypedDict):
    path: str
    identity: str
    size: int
    old_size: Annotated[int, Meta(ge=0, le=2**63 - 1)]  # of the file that it is to replace


class Put(Struct):
    upload: Upload  # whose `size` says where the data goes
    data: bytes
    crc: int | None  # None cuts the upload off there instead


UPLOAD_STAGE = Operation("upload_stage", Stage, NoResult)
UPLOAD_PUT = Operation("upload_put", Put, NoResult)


# Sending only what an older version lacks.


class Match(OnPath):
    upload: Upload  # whose `size` says where the first chunk goes
    unit: int
    within: str | None


class Matched(TypedDict):
    found: bytes  # for each chunk of a signature, 1 if it is now in the upload, or else 0


class Describe(OnPath):
    start: int
    unit: int


class Signature(TypedDict):
    signature: bytes


class Described(TypedDict):
    size: int
    sha256: Annotated[bytes, Meta(min_length=32, max_length=32)]


DELTA_MATCH = Operation("delta_match", Match, NoResult)
DELTA_DESCRIBE = Operation("delta_describe", Describe, Described)
DELTA_SERVE = Operation("delta_serve", OnPath, NoResult)


# Copies.


class Problem(TypedDict, total=False):
    """The answer for one file of many. With a `problem`, it has nothing else."""

    problem: str


class Outcomes(TypedDict):
    files: list[Problem]


class Scan(OnPath):
    recursive: bool


class Entry(Problem, total=False):
    """Names are relative to the top of the copy, which is itself ""."""

    name: PathText
    type: results.Kind
    size: Annotated[int, Meta(ge=0)]
    mode: Annotated[int, Meta(ge=0, le=0o7777)]
    mtime_ns: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
    target: PathText


class ScanPart(TypedDict):
    real: str
    identity: str
    entries: list[Entry]


class Scanned(TypedDict):
    hidden: int


class Fetch(Struct):
    paths: list[str]
    limit: int


class Piece(Problem, total=False):
    data: bytes
    crc: int


class Fetched(Piece, total=False):
    grown_to: Annotated[int, Meta(ge=0)]  # in place of `data`, for a file that is past the limit


class Pieces(TypedDict):
    files: list[Fetched]


class Matches(TypedDict):
    paths: list[PathText]


class Stream(OnPath):
    start: int


class Streamed(TypedDict):
    size: int
    version: str


class Stripe(OnPath):
    """A piece of `length` bytes at every `step`, from `start` up to `end`."""

    start: int
    end: int
    length: int
    step: int


class StripePiece(TypedDict):
    data: bytes
    crc: int
    version: str


class Striped(TypedDict):
    size: int
    version: str | None  # None if the file changed meanwhile


class Hash(Struct):
    paths: list[str]
    size: int | None


class Digest(Problem, total=False):
    blocks: bytes
    version: str


class Digests(TypedDict):
    files: list[Digest]


class Survey(OnPath):
    root: str | None  # as an earlier survey of this copy found it
    source_name: str
    source_real: str
    source_identity: str | None  # None if the source is on another machine
    entries: list[tuple[str, results.Kind, int]]  # each with its mode
    twins: list[tuple[str, str]]  # an entry, and an earlier one that differs from it only in case


class Surveyed(TypedDict):
    root: str
    found: list[Entry]


class Copied(OnPath):
    """A file with its `data`, a link with its `target`, or a directory."""

    mode: Mode | None
    mtime_ns: int | None
    data: bytes = b""
    crc: int = 0
    target: str | None = None
    replaces: str | None = None  # the version that must be there; None for any
    is_new: bool = False  # whether the destination had no such name a moment ago


class Batch(Struct):
    files: list[Copied]
    within: str


SOURCE_SCAN = Operation("source_scan", Scan, Scanned)
SOURCE_MATCH = Operation("source_match", OnPath, Matches)
SOURCE_FETCH = Operation("source_fetch", Fetch, Pieces)
SOURCE_STREAM = Operation("source_stream", Stream, Streamed)
SOURCE_STRIPE = Operation("source_stripe", Stripe, Striped)
DIGESTS = Operation("digests", Hash, Digests)
DESTINATION_SURVEY = Operation("destination_survey", Survey, Surveyed)
DESTINATION_WRITE = Operation("destination_write", Batch, Outcomes)
DESTINATION_STAMP = Operation("destination_stamp", Batch, Outcomes)


# Syncs. Names are relative to the top, as in a copy.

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

CopyPart = Staged | Matched | Signature | ScanPart | Piece | ListPart | Extras
AnyPart = (
    results.Part
    | ReadPart
    | JobLogPart
    | JobRun
    | TerminalPart
    | CopyPart
    | StripePiece
    | StampsPart
)
