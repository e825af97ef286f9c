"""How numbers, dates and missing values are spelled. The patterns suit both `re` and Polars."""

import functools
import re
import unicodedata

MISSING = frozenset(
    {"", "-", "--", "---", "\u2013", "\u2014", "?", ".", "\\n", "<na>", "<null>", "(null)"}
    | {"na", "n/a", "n.a.", "nan", "+nan", "-nan", "nat", "nil", "none", "null", "missing"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""Cells that mean "no value", in lower case."""

CURRENCY = "[$€£¥₹₩₽]"
UNIT = r"[%‰°µμΩ$€£¥₹₩₽A-Za-z][°µμΩA-Za-z/²³]{0,7}[23]?"

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
CLOCK = (
    r"(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-9]{2})(?:[:.](?P<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r"\s*(?P<half>[ap])?(?:\.?m\.?)?\s*(?:z|[a-z]{3,4})?\s*(?P<offset>[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    rf"(?P<a>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th)?[-/.年 ]+"
    rf"(?P<b>[0-9]{{1,4}}|{_MONTH})(?:st|nd|rd|th|月)?"
    rf"(?:[-/.,月 ]+(?P<c>[0-9]{{1,4}})日?)?(?:[t_, ]+{CLOCK})?"
)

_NUMBER = re.compile(
    rf"[-+(\u2212]?{CURRENCY}?\s?-?(\d+([.,'\u2019 ]\d{{3}})*([.,]\d*)?|[.,]\d+)"
    rf"([eEdD][-+]?\d+)?[-)]?(?P<unit> ?{UNIT})?|[-+]?(?i:inf(inity)?)"
)
_DATE, _CLOCK = re.compile(DATE, re.I), re.compile(CLOCK, re.I)


@functools.lru_cache(maxsize=4096)
def looks_like(cell: str) -> str:
    """ "missing", "number", "amount" (a number with a unit), "time" or "word"."""
    cell = unicodedata.normalize("NFKC", cell).strip()
    if cell.lower() in MISSING:
        return "missing"
    if number := _NUMBER.fullmatch(cell):
        return "amount" if number["unit"] else "number"
    if date := _DATE.fullmatch(cell):
        # Two parts make a date only as a month of a year, not as in "3-4".
        parts = sorted((date["a"], date["b"]), key=len)
        if date["c"] or date["a"].isalpha() or (len(parts[1]) == 4 and len(parts[0]) <= 2):
            return "time"
    return "time" if _CLOCK.fullmatch(cell) else "word"
