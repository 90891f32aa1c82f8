"""Error and log text: capped and escaped, never refused."""

#: Characters kept of each, so that 25 failed attempts leave well under a megabyte on a job.
MAX_MESSAGE = 2_000
MAX_TRACEBACK = 12_000


def storable(text: str, limit: int) -> str:
    """Escape what a database refuses, and cut the middle out of what is too long."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [{len(text) - limit} characters cut] {text[-limit // 2 :]}"
    return text.replace("\0", "\\x00").encode("utf-8", "backslashreplace").decode()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(message: str) -> str:
    """The short form of an error, by which dead jobs are grouped."""
    line = message.partition("\n")[0][:200]
    return line.encode(errors="replace")[:500].decode(errors="ignore")  # to fit in an index entry
