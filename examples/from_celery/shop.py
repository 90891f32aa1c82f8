"""The application's own code, which the move leaves alone."""

PRICES = {"teapot": 1250, "cup": 300}

outbox: list[str] = []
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
