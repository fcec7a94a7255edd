"""A fork's report, as data."""

import pytest

from fairgate.model.codec import Unreadable, decode_report


def test_many_wrong_items_are_one_error():
    text = b'{"format":1,"started_at":"2027-01-01T00:00:00Z","warnings":[%s1]}' % (b"1," * 100_000)
    with pytest.raises(Unreadable, match=r"warnings\.0") as raised:
        decode_report(text)
    assert raised.value.__context__.error_count() == 1
