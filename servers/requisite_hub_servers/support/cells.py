"""Reads one cell as a number or a date, the ways that people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Literal, NamedTuple

Mark = Literal[".", ","]

PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})|-?(?=.{3,16}$)(?:0|[1-9][0-9]*)\.[0-9]+").fullmatch
"""A number that a double holds as it is written."""
_CURRENCY_WORDS = """
    USD EUR GBP CHF JPY CNY RMB INR CAD AUD NZD SEK NOK DKK ISK PLN CZK HUF RON BRL MXN ZAR KRW SGD HKD TRY RUB AED ILS
    kr kr. Kr Kr. zł Kč Ft lei Fr. Rs Rs. Rp 円 元
"""
_MEASURES = "mg g kg t lb lbs oz mm cm km mi ft ml l L ms s min h °C °F kWh kcal MB GB TB pcs"
"""Units that leave a number as it is. `m` may be metres, minutes or millions, so it is not one."""
_SYMBOL = r"(?:US|[ACRS]|NZ|HK)?\$|[€£¥₹₩₽₺₪₫₴฿₱₦]"
_WORD = "|".join(map(re.escape, sorted(_CURRENCY_WORDS.split(), key=len, reverse=True)))
CURRENCY = f"{_SYMBOL}|{_WORD}"
_DRESSED = re.compile(
    rf"(?P<sign>[-+])?(?:(?P<early>{_SYMBOL}) ?(?=\())?(?P<open>\()?"
    rf"(?P<before>{_SYMBOL}|(?:{_WORD})(?= ))? ?(?P<inner>-)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE][-+]?[0-9]{1,3})?(?P<last>-)?(?P<close>\))?"
    rf"(?P<after> ?(?:%|{CURRENCY}|kg|km|°[CF])| (?:{'|'.join(_MEASURES.split())}))?(?P<late>\))?"
).fullmatch
SHAPES: dict[Mark, Callable[[str], object]] = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}([,' ])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?").fullmatch,
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}([.' ])\d{3}(?:\1\d{3})*)(?:,\d+)?").fullmatch,
}
_TIME = r"(?:[T ](\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?) ?([AaPp][Mm])?(Z|[-+]\d\d:?\d\d)?)?"
_DATE = re.compile(
    rf"(\d{{1,4}}|[A-Za-z]{{3,9}})[-/. ](\d\d?|[A-Za-z]{{3,9}})(?:[-/. ]|, )(\d{{1,4}}){_TIME}"
).fullmatch
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, 9)}


class Quantity(NamedTuple):
    value: int | float
    unit: str = ""
    loss: str = ""
    """What would be lost if the cell were taken for this number."""


def is_currency(unit: str) -> bool:
    return re.fullmatch(CURRENCY, unit) is not None


def fits_a_double(number: Decimal) -> bool:
    """Tell whether the nearest double gives back every digit that was written."""
    return len(digits := number.as_tuple().digits) <= 17 and number in (
        Decimal(repr(float(number))),
        Decimal(f"{float(number):.{len(digits)}g}"),
    )


def number_in(cell: str, mark: Mark) -> Quantity | None:
    """Read a number, if the cell is one. A percentage becomes a fraction."""
    if mark == "." and PLAIN(cell):
        return Quantity(float(cell) if "." in cell else int(cell))
    if len(cell) >= 60:
        return None
    # Only spaces and wide forms are evened out: in general that would turn 10² into 102.
    plain = re.sub(r"[\s\uff01-\uffe6]", lambda found: unicodedata.normalize("NFKC", found[0]), cell)
    plain = re.sub(r"(?<=\d[.,])[-–—]{1,2}(?= |$)", "00", plain)  # A dash for no cents, as in 99,-
    found = _DRESSED(plain.replace("−", "-").replace("’", "'"))
    if not found or not SHAPES[mark](found["digits"]):
        return None
    units = [unit.strip() for unit in found.group("early", "before", "after") if unit]
    signs = [sign for sign in found.group("sign", "open", "inner", "last") if sign]
    if len(units) > 1 or len(signs) > 1 or bool(found["open"]) != bool(found["close"]) + bool(found["late"]):
        return None
    unit = "".join(units)
    digits = re.sub(f"[^0-9{mark}]", "", found["digits"]).replace(",", ".")
    exponent = found["exponent"] or ""
    number = Decimal(f"{'-' * (signs not in ([], ['+']))}{digits}{exponent}")
    if unit == "%":
        number = Decimal(f"{number:f}e-2")
    whole = digits.isdigit() and not exponent and unit != "%"
    if not abs(number.adjusted()) < 300:
        return None
    value = int(number) if whole and abs(number) < 2**63 else float(number)
    return Quantity(value, unit, _loss(found["digits"], exponent, number, whole, plain))


def _loss(digits: str, exponent: str, number: Decimal, whole: bool, cell: str) -> str:
    if re.match(r"0\d", digits):
        return "begins with a zero, as a code does"
    if exponent[1:].isdigit() and digits.isdigit():
        return "may be a part number"
    if re.fullmatch(r"\+[0-9 ]{8,}", cell):
        return "may be a telephone number"
    if (whole and digits.isdigit() and len(digits) > 15) or not fits_a_double(
        number.normalize() if len(digits) < 28 else number
    ):
        return "has more digits than a number keeps"
    return ""


def date_in(cell: str, day_first: bool, earliest_year: int) -> str | None:
    """Give a date as 2024-03-15, with any time after it. Two digits are the first such year from `earliest_year` on."""
    if not (found := _DATE(cell)):
        return None
    first, second, third, hour, minutes, half, zone = found.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif len(third) == 4 or (len(third) == 2 and _may_lack_century(first, second, cell)):
        in_order = second.isalpha() or (day_first and first.isdigit())
        year, month, day = (third, second, first) if in_order else (third, first, second)
    else:
        return None
    try:
        full_year = int(year) if len(year) == 4 else (int(year) - earliest_year) % 100 + earliest_year
        written = date(full_year, _MONTHS.get(month.lower()) or int(month), int(day)).isoformat()
    except ValueError:
        return None
    # Such as the part number 4711-3-2.
    if not (1500 <= full_year < 2200 or cell.startswith(written)):
        return None
    if hour is None:
        return written
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return f"{written} {hours:02}:{minutes}" + re.sub(r"(\d\d)(\d\d)", r"\1:\2", zone or "")


def _may_lack_century(first: str, second: str, cell: str) -> bool:
    """With points or dashes, three small numbers may as well be a version or a code."""
    return "/" in cell or not (first + second).isdigit()
