"""Markdown output."""

from collections.abc import Iterable, Sequence


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]], note: str = "") -> None:
    """Prints each row as soon as ``rows`` yields it."""
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    if note:
        print(f"\n{note}", flush=True)


def figure(number: float) -> str:
    """Three significant digits, with no exponent for large numbers."""
    return f"{float(f'{number:.3g}'):,.0f}" if number >= 100 else f"{number:.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds * 1e3)} ms" if seconds < 1 else f"{figure(seconds)} s"


def ratio(number: float) -> str:
    return f"{figure(number)}×"


def memory(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
