"""The commands that messages tell people to run.

A framework's integration sets these names as it starts. They hold for the whole process, since the
code that raises an error seldom knows whose client it works for.
"""

#: What is typed before any command's own words.
program = "pgqueue"
#: What creates and upgrades the tables.
migrate = "pgqueue migrate"


def how_to_migrate() -> str:
    return f"run `{migrate}`, or call client.migrate()"
