"""A printed dataset loads as the values that were printed."""

from hypothesis import example, given
from hypothesis import strategies as st

from fairgate.importers.dataset import dataset_yaml
from fairgate.manifest.yaml_format import read_yaml
from fairgate.redact import Redactor

_text = st.text() | st.text("0123456789eE.+-_: \n\t#'\"<\x85\u2028\ufeff", max_size=6)
_values = st.recursive(
    _text | st.sampled_from([None, True, 7, 0.5, 1e30, "null", "no", "True", "~", "<<", "..."]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_text, inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(_values, max_size=3))
@example(["a\n\n", "1e5", "a\n...\n", "b\n\n"])
def test_any_values_come_back(inputs):
    cases = [{"input": input} for input in inputs]
    assert read_yaml("d.yml", dataset_yaml(cases, Redactor())).value == cases


def test_secrets_are_redacted():
    assert "sesame" not in dataset_yaml([{"input": {"a": ["open sesame"]}}], Redactor(["sesame"]))
