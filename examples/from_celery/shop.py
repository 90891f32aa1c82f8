"""The application's own code, which the move leaves alone."""

import time
from pathlib import Path

PRICES = {"teapot": 1250, "cup": 300}

outbox: list[str] = []
failed_exports: list[str] = []
_cards_seen: set[str] = set()


def price(item: str) -> int:
    return PRICES[item]


def charge(cents: int, card: str) -> str:
    """The bank misses the first call for each card."""
    if card not in _cards_seen:
        _cards_seen.add(card)
        raise ConnectionError("the bank did not answer")
    if card == "stolen":
        raise PermissionError("declined")
    return f"Charged {cents} to {card}"


def send_mail(text: str) -> str:
    outbox.append(text)
    return text


def send_newsletter(readers: list[str]) -> None:
    """A second run would mail the first readers again."""
    for reader in readers:
        if "@" not in reader:
            raise ValueError("the mail server refused an address")
        send_mail(f"News for {reader}")


def export_orders(path: str) -> None:
    """It hangs halfway, in code that knows nothing of any queue."""
    Path(path).write_text("order,cents\n")
    time.sleep(600)


def discard_export(path: str) -> None:
    Path(path).unlink(missing_ok=True)
