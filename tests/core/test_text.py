from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_blocked.core import text, values

any_text = st.text(st.characters() | st.sampled_from("\0\n\x1b\ud800"))
secrets = st.text("abcXYZ0189_-", min_size=8, max_size=40).map(lambda tail: f"s3{tail}")


@pytest.mark.parametrize(
    "shape",
    [
        "postgresql://app:{}@db/orders",
        "redis://:{}@cache",
        "Authorization: Bearer {}",
        "Authorization: Basic {}",
        "GET /v1?api_key={}&page=2",
        "GET /maps?key={}",
        "GET /blob?sv=1&sig={}",
        "GET /object?X-Amz-Signature={}",
        "host=db password={} user=app",
        '{{"access_token": "{}"}}',
        "{{'client_secret': '{}'}}",
        "{{'X-Api-Key': '{}'}}",
        "https://hooks.slack.com/services/T0/B0/{}",
    ],
)
@given(secret=secrets)
def test_hides_a_secret_as_libraries_quote_it(shape, secret):
    hidden = text.hide_secrets(f"Failed: {shape.format(secret)} (403)")
    assert secret not in hidden
    assert hidden.startswith(f"Failed: {shape[0]}")
    assert hidden.endswith(" (403)")


@pytest.mark.parametrize(
    "message", ["Basic authentication failed", "The token has expired", "http://api:8080/v1?page=2", "key=7"]
)
def test_leaves_plain_messages_alone(message):
    assert text.hide_secrets(message) == message


@given(any_text, st.integers(1, 30))
def test_storable_text_is_short_and_fit_for_any_database(message, limit):
    stored = text.storable(message, limit)
    assert len(stored) == min(len(message), limit)
    assert b"\0" not in stored.encode()
    assert text.storable(stored, limit) == stored


@given(any_text)
def test_one_line_has_no_control_character(message):
    assert text.one_line(message).isprintable()
    assert (text.one_line(message) == message) == message.isprintable()


@given(st.timedeltas(timedelta(0), timedelta(days=400)) | st.timedeltas(timedelta(0), timedelta(seconds=1)))
def test_a_shown_span_reads_back_as_about_the_same(length):
    shown = values.duration("span", text.span(length), allow_zero=True)
    assert abs(shown - length) <= length / 19 + timedelta(milliseconds=5)
