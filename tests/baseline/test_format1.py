"""What format 1 wrote stays readable. The samples came from real runs: never make them anew."""

import json
from pathlib import Path

import pytest

from fairgate.model.codec import decode_record, decode_report, encode

SAMPLES = Path(__file__).with_name("format1")


def values(data, place=()):
    """Every value that holds no other, by where it is."""
    if isinstance(data, dict | list) and data:
        for key, inner in data.items() if isinstance(data, dict) else enumerate(data):
            yield from values(inner, (*place, key))
    else:
        yield place, data


@pytest.mark.parametrize("name", ["record", "report", "report-shard", "report-api"])
def test_a_sample_opens_whole(name):
    """Fields may be added, but none of these may be lost or changed."""
    text = (SAMPLES / f"{name}.json").read_bytes()
    opened = (decode_record if name == "record" else decode_report)(text)
    stored, kept = dict(values(json.loads(text))), dict(values(json.loads(encode(opened))))
    assert {place: kept.get(place, "lost") for place in stored} == stored
