"""Printing changes to several files."""

from farhand.client.cli import output
from farhand.client.cli.printers import Printer
from farhand.client.cli.writes import painted_diff
from farhand.client.connection import Fields


class ChangesPrinter(Printer):
    """A line for each file, or after a dry run the diff."""

    def result(self, result: Fields) -> None:
        if result["dry_run"]:
            self.out(painted_diff(result["diff"]))
        else:
            self.out("".join(file_row(file, result["path"]) for file in result["files"]))
        for note in result.get("notes", ()):
            self.warn(note)
        if result["dry_run"] and result["diff_truncated"]:
            self.warn("the diff is cut short")
        if result["dry_run"]:
            self.warn("a dry run: nothing was changed")
        elif not result["files"]:
            self.warn("every file was left as it was")


def file_row(file: Fields, directory: str) -> str:
    names = [file[key] for key in ("old_path", "path") if key in file]
    shown = (output.name(name.removeprefix(f"{directory.rstrip('/')}/")) for name in names)
    counts = {"+": file.get("added"), "-": file.get("removed")}
    details = [f"{sign}{count}" for sign, count in counts.items() if count]
    details += [f"mode {file['mode']:o}"] if "mode" in file else []
    ending = f" ({' '.join(details)})" if details else ""
    return f"{file['action']} {' -> '.join(shown)}{ending}\n"
