"""A laboratory's list of good shots."""

import re
from collections.abc import Sequence
from pathlib import Path

from blindfit.runtime.errors import InputError

GoodShots = frozenset[str]

_HEADING = re.compile(r"(good[ _]?)?(shot|pulse|discharge)s?([ _]?(number|no\.?|id|name|#))?")
_RANGE = re.compile(r"([0-9]+)-([0-9]+)")


def read_good_shots(path: Path, names: Sequence[str]) -> GoodShots:
    """Those of `names` that a text file lists, by name or by the number that ends the name.

    Under a heading such as "shot", only that column is read. Otherwise a line lists the shots that
    it begins with, up to its first other word. `A-B` is a range, and `#` starts a comment.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").lower().splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text. Save it as that.") from None
    shots: dict[str, list[str]] = {}
    for name in names:
        for key in {name.lower(), *map(_key, re.findall(r"[0-9]+$", name))}:
            shots.setdefault(key, []).append(name)
    good: set[str] = set()
    column = None
    for line in lines:
        line = re.sub(r"(^|\s)#.*", "", line)
        separator = "[,;\t|]" if re.search("[,;\t|]", line) else " +"
        cells = [cell.strip(" \xa0\"'") for cell in re.split(separator, line.strip(" "))]
        headings = [index for index, cell in enumerate(cells) if _HEADING.fullmatch(cell)]
        if headings and not good:
            column = headings[0]
            continue
        for key in map(_key, cells if column is None else cells[column : column + 1]):
            if span := _RANGE.fullmatch(key):
                within = (
                    k for k in shots if k.isdecimal() and int(span[1]) <= int(k) <= int(span[2])
                )
                good.update(name for number in within for name in shots[number])
            elif key in shots:
                good.update(shots[key])
            elif key and not key[-1].isdecimal():
                break
    if not good:
        raise InputError(
            f"{path}: it lists none of these shots. Write one a line, as a file's name "
            f"({names[0]}) or the number that ends it, in plain digits."
        )
    return frozenset(good)


def _key(cell: str) -> str:
    """A name without its suffix, or a number however a spreadsheet has written it."""
    try:
        number = float(cell)
    except ValueError:
        return cell.removesuffix(".parquet")
    return f"{number:.0f}" if number.is_integer() and number < 2**53 else cell
