"""The little HTML that the leaderboard and the detailed results share. There is no script."""

from collections.abc import Iterable, Sequence
from html import escape

from blindfit.scoring.report import figure

LABELS = {
    "S": "S",
    "r2_psi": "R²ψ",
    "r2_qb": "R² of q95 and βN",
    "dlcfs": "D",
    "consistency": "Consistency",
}

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --faint: #5d6877; --line: #dde2e9;
  --paper: #fff; --panel: #f4f6f9; --accent: #1f63b5; --good: #14683c }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e9f0; --faint: #9aa6b6; --line: #333c49;
  --paper: #151a21; --panel: #1e252f; --accent: #74aef5; --good: #6fd39c } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.7rem; margin: 0 } h2 { font-size: 1.2rem; margin: 2.2rem 0 .3rem }
h1, p, li, .card { overflow-wrap: anywhere }
p { margin: .3rem 0 .8rem } p, small { color: var(--faint) }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .4rem .7rem; border-bottom: 1px solid var(--line); text-align: right;
  white-space: nowrap }
th { font-size: .85rem; color: var(--faint) } .left { text-align: left }
td small { display: block } td b { display: inline-block; max-width: 18rem; overflow: hidden;
  text-overflow: ellipsis; vertical-align: bottom }
.cards { display: flex; flex-wrap: wrap; gap: .7rem; margin: .7rem 0 }
.card { background: var(--panel); border-radius: .5rem; padding: .7rem 1rem; flex: 1 1 10rem }
.card b { display: block; font-size: 1.25rem }
.badge { color: var(--good); border: 1px solid; border-radius: 1rem; padding: 0 .5rem;
  font-size: .75rem }
svg { max-width: 100%; vertical-align: middle } svg text { fill: var(--faint); font-size: 11px }
.mark { stroke: var(--accent); fill: var(--accent) } .rule { stroke: var(--line) }
"""


class Html(str):
    """Text that is markup already. Any other text is escaped."""


def tag(name: str, *content: object, **attributes: object) -> Html:
    """An element. In an attribute's name, a last underscore is dropped and others are hyphens."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{settings}>{join(content)}</{name}>")


def join(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts))


def document(title: str, *body: Html) -> bytes:
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,">{tag("title", title)}<style>{_STYLE}</style>'
    )
    page = tag("html", tag("head", Html(head)), tag("body", tag("h1", title), *body), lang="en")
    return f"<!doctype html>\n{page}\n".encode(errors="replace")


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)
) -> Html:
    def line(kind: str, cells: Sequence[object]) -> Html:
        sides = ("left" if index in left else "" for index in range(len(cells)))
        return tag("tr", *(tag(kind, c, class_=s) for c, s in zip(cells, sides, strict=True)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", headings)), body), class_="scroll")


def cards(contents: Iterable[tuple[str, str, str]]) -> Html:
    """A row of (label, headline, remark)."""
    each = (
        tag("div", tag("small", a), tag("b", b), tag("small", c), class_="card")
        for a, b, c in contents
    )
    return tag("div", *each, class_="cards")


def span(interval: Sequence[float] | None) -> str:
    return " to ".join(map(figure, interval or ()))
