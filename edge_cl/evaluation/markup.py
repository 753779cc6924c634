"""HTML and SVG in which a string is always text: only `tag` makes markup."""

from html import escape


class Markup(str):
    """Already escaped."""


def tag(name: str, *children: str, **attributes: str | float) -> Markup:
    """In an attribute's name `_` stands for `-`, and a last one is dropped, as in `class_`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_plain(value))}"'
        for key, value in attributes.items()
    )
    inner = "".join(child if isinstance(child, Markup) else escape(child) for child in children)
    return Markup(f"<{name}{written}>" + ("" if name == "img" else f"{inner}</{name}>"))


def _plain(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.5g}"
