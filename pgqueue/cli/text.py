"""Text that is safe to send to a terminal."""

import re

#: Characters of an error's message, which may quote an input of any size.
MAX_LINE = 1_000


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, and others that hide or reorder text, except for ``keep``."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def one_line(message: str) -> str:
    """A mistake's message. It may quote a database URL that was typed in the wrong place."""
    text = " ".join(message[: 10 * MAX_LINE].split())
    text = re.sub(r"(://[^\s:/@]*:)\S*@", r"\1***@", text)
    text = re.sub(r"(?i)(password ?= ?)('[^']*'|[^\s&]+)", r"\1***", text)
    return printable(text if len(text) <= MAX_LINE else f"{text[:MAX_LINE]}...")
