"""Secret redaction: what is masked, what is preserved, and how the cost grows."""

import gc
import json
import shlex
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.core import redaction
from harness.core.redaction import (
    redact_data,
    redact_recipe,
    redact_secrets,
    redact_source,
    register_secrets,
    strip_url_credentials,
)
from harness.reports.trials import format_json

GITHUB_TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def isolate_registered_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_registered_secrets", frozenset())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cc -DAPI_PASSWORD=hunter2 -c a.c", "cc -DAPI_PASSWORD=*** -c a.c"),
        ('cc -DDB_PASSWORD=\\"swordfish\\" a.c', 'cc -DDB_PASSWORD=\\"***\\" a.c'),
        ("cc '-DWIFI_PASSWORD=\"two words\"' a.c", "cc '-DWIFI_PASSWORD=\"***\"' a.c"),
        ("cc '-DSECRET=two words' a.c", "cc '-DSECRET=***' a.c"),
        ("cc -D apiKey=abc -Wp,-DWIFI_PSK=c0ffee99", "cc -D apiKey=*** -Wp,-DWIFI_PSK=***"),
        ("cmake -DSENTRY_TOKEN:STRING=0a1b2c3d ..", "cmake -DSENTRY_TOKEN:STRING=*** .."),
        ('make CFLAGS="-O2 -DPASSWD=abc" all', 'make CFLAGS="-O2 -DPASSWD=***" all'),
        ("export db_password='a b'; make", "export db_password='***'; make"),
        ("AWS_SECRET_ACCESS_KEY=/Jal+rXU/7MD make", "AWS_SECRET_ACCESS_KEY=*** make"),
        ("./configure --with-api-key=abc --token t0k3n", "./configure --with-api-key=*** --token ***"),
        ("curl -u me:pw -H 'Authorization: Bearer abc'", "curl -u me:*** -H 'Authorization: Bearer ***'"),
        ("-DPASSWORD=swordfish: 'swordfish' undeclared", "-DPASSWORD=*** '***' undeclared"),
        ("https://me:pw@host/a?token=abc&x=1", "https://host/a?token=***&x=1"),
        (f"https://{GITHUB_TOKEN}@host/r {GITHUB_TOKEN}", "https://host/r ***"),
        ("https://host/t/ab-12/channel", "https://host/t/***/channel"),
    ],
)
def test_secrets_are_masked(text, expected):
    assert redact_secrets(text) == expected
    assert redact_secrets(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "cc -DKEY_BITS=256 -DTOKEN_TYPE=int -DHAVE_PASSWD=1 -DUSE_SECRET=ON -DMAX_PASSWORD=1000000",
        "cc -DKEYBOARD=qwerty104 -DTOKENIZER=tokenizer_v2 -DDEFAULT_KEY=KEY_F12 -DMONKEY=banana123",
        "cc -DPATH_PASSWD=/etc/passwd -fpass-plugin=plugin123.so -Wl,-u,main -u _ZN3foo3barEv",
        "LIBSECRET_CFLAGS=-I/usr/include PWD=/build/a1b2c3 CACHE_KEY=0123456789abcdef",
        "API_TOKEN=$API_TOKEN PASSWORD=${PASSWORD} docker run -u 1000:1000 image",
        '   12 |   password=getpass("Password: "); token=next_token2(); key=0xdeadbeefcafe;',
        "// https://discourse.llvm.org/t/some-topic/1234",
        "if (PASSWORD==input) TOKEN=scan(a1);",
        'ssh://git@host/r "https://%s:%s@%s/?token=%s"',
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert redact_secrets(text) == text
    assert redact_source(text) == text


def test_a_registered_value_is_masked_where_it_is_echoed():
    register_secrets(
        {"env": {"DEPLOY_PASSWORD": "hunter3fake", "SECRET": "test"}, "flags": ["-DTOKEN=abc123"]}
    )
    assert redact_secrets("\x1b[1mhunter3fake abc123 in test.c") == "\x1b[1m*** *** in test.c"


def test_source_keeps_its_length():
    register_secrets(["-DPASSWORD=hunter2"])
    source = f'a("https://me:pw@host", "hunter2", "{GITHUB_TOKEN}"); SECRET=mask;'
    assert redact_source(source) == f'a("https://me:xx@host", "xxxxxxx", "{"x" * 40}"); SECRET=mask;'


def test_a_recipe_is_masked_consistently():
    document = {
        "flags": "-DAPI_KEY=abc123 -DPIN_SECRET=0x12345678",
        "env": {"PASSWORD": "pw", "CC": "pw"},
        "files": {"a.c": "int abc123; SECRET=mask;"},
        "expect": {"error": "'abc123' redefined"},
    }
    assert redact_recipe(document) == {
        "flags": "-DAPI_KEY=xxxxxx -DPIN_SECRET=0x11111111",
        "env": {"PASSWORD": "xx", "CC": "pw"},
        "files": {"a.c": "int xxxxxx; SECRET=mask;"},
        "expect": {"error": "'xxxxxx' redefined"},
    }


def test_an_argument_is_masked_to_its_end():
    assert redact_data({"argv": ["-DPASSWORD=two words"]}) == {"argv": ["-DPASSWORD=***"]}


def test_a_url_for_a_lock_loses_any_user_name():
    assert strip_url_credentials("ssh://git@host/r?sig=abc") == "ssh://host/r?sig=***"


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(st.text("ab1!#&*+/:;<=>?@^|~ é", max_size=12))
def test_no_quoting_exposes_a_secret(middle):
    secret = f"Zq7{middle}9Xw"
    argv = ["cc", f'-DAPI_PASSWORD="{secret}"', "a.c"]
    document = {"argv": argv, "message": f"bad value {secret}"}
    for output in (redact_secrets(f"{shlex.join(argv)}\nbad value {secret}"), format_json(document)):
        assert "Zq7" not in output and "9Xw" not in output
    assert json.loads(format_json(document))["argv"][::2] == ["cc", "a.c"]


@pytest.mark.parametrize(
    "piece", ["PASSWORD=", 'TOKEN="', "://a?", "&key", " -u a", "-DSECRET=s3cr3t{} ", "a-"]
)
def test_cost_is_linear(piece):
    def measure_cpu_seconds(count):
        text = "token= ://" + "".join(piece.format(index) for index in range(count))
        # A collection of the test process's heap, or another test's thread, is not the redaction's cost.
        gc.disable()
        try:
            start_time = time.thread_time()
            redact_secrets(text)
            return time.thread_time() - start_time
        finally:
            gc.enable()

    # Quadratic growth would give a ratio of 256.
    assert measure_cpu_seconds(8000) < 80 * measure_cpu_seconds(500) + 0.02
