"""Results as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .scoring import Evaluation
from .tally import RATES, Answer

FOLDER_COLUMNS = ("label", "class_id", "images", "unreadable")
CLASS_COLUMNS = (*FOLDER_COLUMNS, *RATES)
IMAGE_COLUMNS = (*Answer._fields, "error")

# A spreadsheet runs a cell that starts with one of these signs, quoted or not, and in many
# countries it starts a new cell at a semicolon.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def classes_csv(evaluation: Evaluation) -> str:
    return to_csv(CLASS_COLUMNS, evaluation.rows())


def images_csv(evaluation: Evaluation) -> str:
    unreadable = [entry._asdict() | {"outcome": "unreadable"} for entry in evaluation.unreadable]
    return to_csv(
        IMAGE_COLUMNS, [*(answer._asdict() for answer in evaluation.answers), *unreadable]
    )


def to_csv(columns: tuple[str, ...], rows: Iterable[Mapping[str, Any]] = ()) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", value)
    return round(value, 6) if isinstance(value, float) else value
