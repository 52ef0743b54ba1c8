"""One self-contained HTML page from paragraphs, tables and figures. All text is escaped."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from qgnn.studies.report.style import Panel, render_figure
from qgnn.studies.storage.ownership import check_ours, replace_file

FIGURES = "figures"
_SUFFIXES = (".png", ".pdf")


@dataclass(frozen=True)
class Notice:
    """A paragraph that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class Badge:
    """A table cell that stands out. `tone` is good, bad or neutral."""

    text: str
    tone: str = "neutral"


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    """A figure, saved as figures/NAME.png and .pdf.

    A panel is a function that draws on one Axes. The caption stays on the page, while `remark` is printed
    in the figure, for what must be said wherever it is shown.
    """

    name: str
    caption: str
    panels: Sequence[Panel]
    remark: str = ""
    inches: tuple[float, float] | None = None  # of a lone panel that fills the page's width

    @property
    def columns(self) -> int:
        return 2 if len(self.panels) == 4 else min(3, len(self.panels))


Block = str | Notice | Table | Picture  # a string is a paragraph
Section = tuple[str, Sequence[Block]]  # a heading and its blocks; one without blocks is left out


def cell(value: object) -> str:
    """A table cell's text: floats to four digits, and a dash for what is missing."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def check_page(path: Path, pictures: Sequence[str] = ()) -> None:
    """Refuse if the page, or a figure of one of these names, would replace a file of the user's."""
    check_ours(path.parent, [path.name, *figure_files(pictures)])


def figure_files(pictures: Sequence[str]) -> list[str]:
    return [f"{FIGURES}/{name}{suffix}" for name in pictures for suffix in _SUFFIXES]


def write_page(path: Path, title: str, lead: Sequence[Block], sections: Sequence[Section]) -> Path:
    """Write the page at `path` and its figures in a folder beside it. `lead` comes before the sections."""
    blocks = [*lead, *(block for _, own in sections for block in own)]
    check_page(path, [block.name for block in blocks if isinstance(block, Picture)])

    def embed(picture: Picture) -> str:
        png, pdf = render_figure(picture.panels, picture.columns, picture.remark, picture.inches)
        for suffix, content in zip(_SUFFIXES, (png, pdf), strict=True):
            replace_file(path.parent / FIGURES / f"{picture.name}{suffix}", content, path.parent)
        return base64.b64encode(png).decode()

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": cell, "embed": embed, "kind": lambda block: type(block).__name__}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    shown = [(heading, own) for heading, own in sections if own]
    html = template.render(title=title, lead=lead, sections=shown, figures=FIGURES)
    replace_file(path, html)
    return path
