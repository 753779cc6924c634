"""Class labels."""

import unicodedata
from collections.abc import Iterable

from ..errors import BadArgument

MAX_LABEL_BYTES = 64

# Line breaks, escape codes and direction overrides would let a label rewrite a terminal or a log.
_FORBIDDEN_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_FORBIDDEN_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def clean_label(label: object) -> str:
    """The label in composed Unicode, so that "é" is one label however it was typed."""
    if not isinstance(label, str):
        raise BadArgument(f"a label is a string, not {type(label).__name__}: {label!r:.80}")
    text = str(label)
    # Composing takes quadratic time, and cannot make a longer text fit.
    if len(text) <= 4 * MAX_LABEL_BYTES:
        text = unicodedata.normalize("NFC", text)
    if (size := len(text.encode(errors="replace"))) > MAX_LABEL_BYTES:
        raise BadArgument(
            f"the label {text[:MAX_LABEL_BYTES]!r}... takes {size} bytes of UTF-8; "
            f"the limit is {MAX_LABEL_BYTES}"
        )
    if all(c.isspace() or unicodedata.category(c) == "Cf" for c in text):
        raise BadArgument("a label cannot be blank")
    for character in text:
        if (
            unicodedata.category(character) in _FORBIDDEN_CATEGORIES
            or unicodedata.bidirectional(character) in _FORBIDDEN_DIRECTIONS
        ):
            raise BadArgument(f"the label {text!r} holds {character!r}, which is not printable")
    return text


def clean_labels(labels: Iterable[str]) -> list[str]:
    """Each label once. A string alone is one label, not its letters."""
    single = isinstance(labels, str) or not isinstance(labels, Iterable)
    return list(dict.fromkeys(map(clean_label, [labels] if single else labels)))
