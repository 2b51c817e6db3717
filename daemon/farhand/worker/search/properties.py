"""The Unicode properties that `\\p{...}` can name."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from itertools import groupby

from .ranges import LAST, POSIX_CLASSES, Ranges

# Python has no table of scripts. These are Unicode 16's, joined across unassigned code points.
SCRIPTS = {
    "Arabic": (
        "600-604 606-60B 60D-61A 61C-61E 620-63F 641-64A 656-66F 671-6DC 6DE-6FF "
        "750-77F 870-8E1 8E3-8FF FB50-FD3D FD40-FDFF FE70-FEFC 10E60-10E7E "
        "10EC2-10EFF 1EE00-1EEF1"
    ),
    "Cyrillic": ("400-484 487-52F 1C80-1C8A 1D2B 1D78 2DE0-2DFF A640-A69F FE2E-FE2F 1E030-1E08F"),
    "Devanagari": "900-950 955-963 966-97F A8E0-A8FF 11B00-11B09",
    "Greek": (
        "370-373 375-37D 37F-384 386 388-3E1 3F0-3FF 1D26-1D2A 1D5D-1D61 1D66-1D6A "
        "1DBF 1F00-1FFE 2126 AB65 10140-1018E 101A0 1D200-1D245"
    ),
    "Han": (
        "2E80-2FD5 3005 3007 3021-3029 3038-303B 3400-4DBF 4E00-9FFF F900-FAD9 "
        "16FE2-16FE3 16FF0-16FF1 20000-323AF"
    ),
    "Hangul": ("1100-11FF 302E-302F 3131-318E 3200-321E 3260-327E A960-A97C AC00-D7FB FFA0-FFDC"),
    "Hebrew": "591-5F4 FB1D-FB4F",
    "Hiragana": "3041-3096 309D-309F 1B001-1B11F 1B132-1B152 1F200",
    "Katakana": (
        "30A1-30FA 30FD-30FF 31F0-31FF 32D0-32FE 3300-3357 FF66-FF6F FF71-FF9D "
        "1AFF0-1B000 1B120-1B122 1B155-1B167"
    ),
    "Latin": (
        "41-5A 61-7A AA BA C0-D6 D8-F6 F8-2B8 2E0-2E4 1D00-1D25 1D2C-1D5C 1D62-1D65 "
        "1D6B-1D77 1D79-1DBE 1E00-1EFF 2071 207F 2090-209C 212A-212B 2132 214E "
        "2160-2188 2C60-2C7F A722-A787 A78B-A7FF AB30-AB5A AB5C-AB64 AB66-AB69 "
        "FB00-FB06 FF21-FF3A FF41-FF5A 10780-107BA 1DF00-1DF2A"
    ),
    "Thai": "E01-E3A E40-E5B",
}
_CATEGORIES = {
    "letter": "l",
    "uppercaseletter": "lu",
    "lowercaseletter": "ll",
    "mark": "m",
    "number": "n",
    "punctuation": "p",
    "symbol": "s",
    "separator": "z",
}


def property_ranges(name: str) -> Ranges:
    """Empty if the name is unknown."""
    name = re.sub(r"^(script=|sc=|gc=|is)|[ _-]", "", name.lower())
    if name == "ascii":
        return POSIX_CLASSES[name]
    if name.title() in SCRIPTS:
        spans = (span.split("-") for span in SCRIPTS[name.title()].split())
        return [(int(ends[0], 16), int(ends[-1], 16)) for ends in spans]
    wanted = _CATEGORIES.get(name, name).title()
    return [span for category, span in _category_runs() if wanted in (category, category[0])]


@lru_cache(maxsize=None)
def _category_runs() -> list[tuple[str, tuple[int, int]]]:
    runs, start = [], 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(LAST + 1)))):
        end = start + sum(1 for _ in run)
        runs.append((category, (start, end - 1)))
        start = end
    return runs
