"""Lets a test watch or disturb one operation of the store."""

import sys


def replace_operation(monkeypatch, operation, replacement):
    """Replace the function in its own module, and in each module that has imported it by name."""
    for name, module in list(sys.modules.items()):
        if name.startswith("pgqueue.") and vars(module).get(operation.__name__) is operation:
            monkeypatch.setattr(module, operation.__name__, replacement)
