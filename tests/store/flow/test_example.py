import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "word_counts.py"


def run(database, *arguments):
    where = ["--database-url", database.url, "--schema", database.schema]
    command = [sys.executable, EXAMPLE, *where, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=90, check=False)


def test_it_merges_the_counts_of_every_file(database, tmp_path):
    texts = {"a.txt": "Tea or coffee?\r\nTEA.", "b.txt": "coffee, tea", "empty.txt": ""}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    result = run(database, "--top", "2", *(tmp_path / name for name in texts))
    assert (result.returncode, result.stdout.split()) == (0, ["3", "tea", "2", "coffee"])


def test_it_merges_nothing_if_a_file_cannot_be_read(database, client, tmp_path):
    (tmp_path / "a.txt").write_text("tea")
    result = run(database, tmp_path / "a.txt", tmp_path / "gone.txt")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Cannot read" in result.stderr
    assert "gone.txt" in result.stderr
    assert client.count(state="pending") == 0
