"""What was read."""

from farhand.daemon.methods.pages import HEADING_SIZE
from farhand.daemon.requests.exchange import Fields
from farhand.daemon.requests.numbered_text import numbered
from farhand.daemon.server.displays.text import Rendered, abridged, counted, quoted
from farhand.protocol.rows import size_text


def read(result: Fields) -> Rendered:
    if "image" in result:
        return "", [f"Image, {result['image']['mime_type']}, {size_text(result['size'])}"]
    if result.get("binary"):
        return "", [f"Binary file, {size_text(result['size'])}", "If it is text, give its encoding"]
    first, notices = result.get("first_line", 1), []
    if "long_line_bytes" in result:
        notices.append(f"Part of line {first}, which is {size_text(result['long_line_bytes'])}")
    elif result["truncated"] or first != 1:
        total = f" of {result['total_lines']}" if "total_lines" in result else ""
        cap = " (size limit)" if result.get("truncated_by") == "bytes" else ""
        last, dash = first + result.get("lines", 1) - 1, "-" if first > 0 else " to "
        notices.append(f"Lines {first}{dash}{last}{total}{cap}")
    elif not result["size"]:
        notices.append("Empty file")
    codec = result.get("encoding")
    if result.get("undecodable"):
        notices.append(f"Not {codec or 'UTF-8'}, so \ufffd stands for some bytes")
        notices.append("Give its encoding, such as latin-1, to read or change it")
    elif codec:
        notices.append(f"Encoding {codec}")
    if "next_column" in result:
        notices.append(f"Use offset={first} column={result['next_column']} for more of the line")
    if result["next_offset"]:
        notices.append(f"Use offset={result['next_offset']} to continue")
    text = result.get("text", "")
    return numbered(text, first) if result["request"].line_numbers else text, notices


def read_many(result: Fields) -> Rendered:
    request, sections = result["request"], []
    for path, file in zip(request.paths, result["files"], strict=True):
        if error := file.get("error"):
            body, notices = "", [f"Not read: {error['message']} [{error['code']}]"]
        else:
            body, notices = read({**file, "request": request})
        heading = abridged(". ".join([quoted(path), *notices]), HEADING_SIZE - 10)
        sections.append(f"[{heading}]\n{body}".removesuffix("\n"))
    shown = sum("error" not in file for file in result["files"])
    return "\n\n".join(sections), [f"Read {shown} of {counted(len(sections), 'file')}"]
