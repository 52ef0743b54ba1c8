"""Text that stays text when a CSV file is opened in a spreadsheet."""

import re

# A spreadsheet that expects another delimiter also begins a cell after a semicolon or tab.
_BEFORE_A_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[-=+@])')


def without_formulas(text: str) -> str:
    """The text with an apostrophe wherever a formula would begin."""
    return _BEFORE_A_FORMULA.sub(r"\1'", text)
