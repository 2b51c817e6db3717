"""What each method returns. Clients use these as types; the daemon holds hosts to them."""

from typing import Any, Literal, NotRequired, TypedDict

Kind = Literal["file", "directory", "symlink", "other"]
# The result of a method that the daemon answers by itself. docs/protocol.md lists the fields.
Report = dict[str, Any]


class Result(TypedDict):
    host: str
    display: NotRequired[str]


class Skipped(TypedDict):
    path: str
    reason: str


class Output(TypedDict):
    stdout: str
    stderr: str
    truncated: bool
    total_lines: int
    total_bytes: int
    full_output_path: str | None
    full_output_complete: bool


class BashResult(Result, Output):
    exit_code: int
    signal: int | None
    seconds: float


class Image(TypedDict):
    mime_type: str
    data: bytes


class ReadResult(Result):
    path: str
    version: str
    size: int
    truncated: bool
    next_offset: int | None
    text: NotRequired[str]
    image: NotRequired[Image]
    truncated_by: NotRequired[Literal["limit", "lines", "bytes"]]
    first_line: NotRequired[int]
    lines: NotRequired[int]
    total_lines: NotRequired[int]
    long_line_bytes: NotRequired[int]


class PathResult(Result):
    path: str


class WriteResult(PathResult):
    version: str
    size: int
    created: bool
    in_place: bool


class EditResult(WriteResult):
    diff: str
    diff_truncated: bool
    first_changed_line: int
    replacements: int
    folded: list[int]


class ListingResult(PathResult):
    truncated: bool
    truncated_by: NotRequired[Literal["limit", "bytes"]]
    count: int
    hidden: int


class SearchResult(ListingResult):
    base: str
    skipped: list[Skipped]
    skipped_count: int
    engine: str


class FindResult(SearchResult):
    paths: list[str]


class Match(TypedDict):
    path: str
    line: int
    text: str
    before: NotRequired[list[str]]
    after: NotRequired[list[str]]


class GrepResult(SearchResult):
    matches: list[Match]
    lines_truncated: bool


class Metadata(TypedDict):
    type: Kind
    size: int
    mtime: float
    mode: int
    target: NotRequired[str]
    target_type: NotRequired[Kind]


class Entry(Metadata):
    name: str


class LsResult(ListingResult):
    entries: list[Entry]


class StatResult(PathResult, Metadata):
    uid: int
    gid: int
    links: int
    real_path: str
    version: NotRequired[str]


class CopyResult(PathResult):
    to_host: str
    files: int
    bytes: int
    unchanged: int
    resumed_bytes: int
    hidden: int
    failed: list[Skipped]


class Job(TypedDict):
    job: str
    command: str
    state: Literal["running", "exited", "lost"]
    exit_code: int | None
    started: float


class JobResult(Result, Job):
    pass


class JobListResult(Result):
    jobs: list[Job]


class JobLogsResult(JobResult):
    text: str
    next_offset: int
    dropped: int
    truncated: bool


class SealResult(PathResult):
    files: int
    key: str


class SealCheckResult(PathResult):
    state: Literal["unsealed", "verified", "refused"]
    reason: NotRequired[str]


class Part(TypedDict, total=False):
    """What a tool's `data` notification can hold."""

    stdout: bytes
    stderr: bytes
    tail: str
    data: bytes
    next_offset: int
    paths: list[str]
    matches: list[Match]
    single_file: bool
    entries: list[Entry]
    path: str
    type: Kind | None
    version: str
    hidden: int
