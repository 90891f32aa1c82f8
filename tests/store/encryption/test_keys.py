"""Keys and sealed values, with no database."""

import json
import os
import sys
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgqueue
from pgqueue import Client, DecryptError, InvalidInput, MissingKey
from pgqueue.codec.keys import Keyring, key_of, opened_size, sealed_size
from tests.store.encryption.tools import NEW, NEW_ID, OLD, OLD_ID


@given(st.text())
def test_a_value_comes_back_and_its_size_is_known(value):
    keys, text = Keyring([OLD]), json.dumps(value, ensure_ascii=False)
    sealed = keys.seal(text, "here")
    assert keys.open(sealed, "here") == text
    assert sealed != keys.seal(text, "here")
    assert len(sealed) == sealed_size(len(text.encode()))
    assert opened_size(len(sealed)) == len(text.encode())


def test_the_stored_form_stays_readable():
    keys = Keyring(["pgqk_" + "0123456789abcdef" * 4])
    stored = "enc1:1e67876d:E/c+JhGLJ31hKsXNi4+GEXkAywlr1m+RTS+KKdehD1WJhbnJ3qXfdQ"
    assert keys.open(stored, "here") == '{"to":"ada"}'


def test_a_value_opens_only_in_its_own_context():
    keys = Keyring([OLD])
    with pytest.raises(DecryptError):
        keys.open(keys.seal("1", "here"), "there")


def test_the_first_key_writes_and_any_reads():
    sealed = Keyring([OLD, NEW]).seal("1", "here")
    assert key_of(sealed) == OLD_ID
    assert Keyring([NEW, OLD]).open(sealed, "here") == "1"
    with pytest.raises(MissingKey, match=OLD_ID):
        Keyring([NEW]).open(sealed, "here")


def test_no_change_to_a_sealed_value_gives_data():
    keys = Keyring([OLD])
    sealed = keys.seal('"ab"', "here")
    for at in range(len("enc1:"), len(sealed)):
        for other in ("", "A", "B", "/", "=", "é", sealed[at] * 2):
            if (changed := sealed[:at] + other + sealed[at + 1 :]) != sealed:
                with pytest.raises((DecryptError, MissingKey)):
                    keys.open(changed, "here")
        with pytest.raises(DecryptError):
            keys.open(sealed[:at], "here")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_draws_its_own_nonces():
    keys = Keyring([OLD])
    keys.seal("1", "here")
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writing, keys.seal("1", "here").encode())
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        theirs = pipe.read()
    os.waitpid(child, 0)
    assert keys.open(theirs, "here") == "1"
    assert theirs != keys.seal("1", "here")


MALFORMED = [
    OLD[:-1],
    OLD[5:],
    [OLD, None],
    [OLD.encode()],
    OLD.encode(),
    {OLD},
    "",
    f"{OLD};{NEW}",
]


@pytest.mark.parametrize("keys", MALFORMED, ids=range(len(MALFORMED)))
def test_a_malformed_key_is_refused_and_never_quoted(keys):
    with pytest.raises(InvalidInput, match=r"is not a key|must be a list") as refusal:
        Client("sqlite:///unused.db", keys=keys)
    assert OLD[10:30] not in "".join(traceback.format_exception(refusal.value))


def test_keys_come_from_the_environment_unless_given(monkeypatch):
    def ids(**options):
        return Client("sqlite:///unused.db", **options).store.keys.ids

    monkeypatch.setenv("PGQUEUE_KEYS", f" {NEW}, {OLD}\n")
    assert ids() == [NEW_ID, OLD_ID]
    assert ids(keys=OLD) == ids(keys=lambda: [OLD]) == [OLD_ID]
    assert ids(keys=[]) == []
    monkeypatch.setenv("PGQUEUE_KEYS", "secret")
    with pytest.raises(InvalidInput, match="item 1 of PGQUEUE_KEYS"):
        ids()


def test_no_repr_has_a_key():
    client = Client("sqlite:///unused.db", keys=[OLD])
    worker = pgqueue.Worker(client, pgqueue.Mux())
    shown = repr([vars(each) for each in (worker, client, client.store, client.store.keys)])
    assert OLD_ID in shown
    assert OLD[10:30] not in shown


def test_keys_without_the_extra_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.exceptions", None)
    Client("sqlite:///unused.db")
    with pytest.raises(InvalidInput, match=r"path/to/clone\[crypto\]"):
        Client("sqlite:///unused.db", keys=[OLD])
