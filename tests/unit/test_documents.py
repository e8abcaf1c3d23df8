import codecs

import pytest

from nodeagent.documents import MAX_BYTES, format_path, parse_documents, parse_first_document
from nodeagent.model.problem import Refusal

CLEAN = (
    "# note\nspec:\n  args:\n  - a\n  - |\n    one\n    two\n  name: caf\N{LATIN SMALL LETTER E WITH ACUTE}\n"
)
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def first(text):
    return parse_first_document(text.encode(), "f")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(word, True) for word in ("y", "Yes", "ON", "true")],
        *[(word, False) for word in ("N", "no", "Off")],
        *[(word, None) for word in ("", "~", "null")],
        *[(word, word) for word in ("1:30", "2026-01-02", "=", "yEs", "1e999", "0x", "._1", "1.2.3")],
        *zip(("0644", "0o17", "0x20", "0b11", "089", "1_000"), (420, 15, 32, 3, 89, 1000), strict=True),
        *zip(("1e1", "7.0", "-.5", "'7'", "!!str 7", '!!int "7"'), (10, 7, -0.5, "7", "7", 7), strict=True),
    ],
)
def test_scalars_follow_go(text, value):
    found = first(f"a: {text}").value["a"]
    assert (found, type(found)) == (value, type(value))


def test_no_break_space_inside_a_value_is_text():
    assert first("a: b:\xa0c\nd: |\n  e:\xa0f\n").value == {"a": "b:\xa0c", "d": "e:\xa0f\n"}


def test_keys_become_text():
    assert first("1: a\nyes: b").value == {"1": "a", "true": "b"}


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.replace(":\n", ": \t\n").encode() + b"\n \n",
    ],
)
def test_other_ways_of_saving_give_the_same_values_and_lines(data):
    assert parse_documents(data, "f") == parse_documents(CLEAN.encode(), "f")


def test_line_is_that_of_the_key_or_its_nearest_ancestor():
    document = first(CLEAN)
    paths = [(), ("spec", "args", 1), ("spec", "name"), ("spec", "args", 9, "x")]
    assert [document.line(path) for path in paths] == [2, 5, 8, 3]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_json_may_be_indented_with_tabs(mark):
    document = first(mark + '{\n\t"a": "x\\"{",\n\t"b": [\n\t\ttrue, 1\n\t],\n\t"a": null\n}\n')
    assert document.value == {"a": None, "b": [True, 1]}
    assert (document.line(("b", 1)), document.duplicates) == (4, ((("a",), 6),))


def test_json_text_is_always_encodable():
    assert first('{"a": "\\ud83d\\ude00\\ud83d"}').value == {"a": "\U0001f600\ufffd"}


def test_repeated_keys_are_told_apart_from_merge_overrides():
    document = first("a: &a {x: 1, z: 1}\nb:\n  <<: *a\n  x: 2\nc: 1\nc: 2\n")
    assert (document.value["b"], document.value["c"]) == ({"x": 2, "z": 1}, 2)
    assert document.duplicates == ((("c",), 6),)
    assert document.merge_clashes == ((("b", "x"), 4),)


def test_an_alias_is_a_copy():
    value = first("a: &a [1]\nb: *a").value
    assert value["a"] == value["b"]
    assert value["a"] is not value["b"]


def test_empty_documents_are_left_out():
    documents = parse_documents(b"---\n---\na: 1\n---\nb: 2\n---\n# end\n", "f")
    assert [(document.value, document.line()) for document in documents] == [({"a": 1}, 3), ({"b": 2}, 5)]


def test_first_document_is_read_whatever_follows():
    document = first("a: 1\n---\nnot: [closed\n")
    assert (document.value, document.next_document_line) == ({"a": 1}, 3)
    assert first("a: 1\n---\n").next_document_line == 0
    assert first("# nothing\n").value is None


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"a: 1\n# r\xe9glage\n", 2, "0xE9 is not valid UTF-8"),
        ("a: 1".encode("utf-16-le"), 1, "UTF-16 without a byte order mark"),
        ("a: 1".encode("utf-32"), 1, "UTF-32"),
        (b"a: 1\nb: \x00\n", 2, "U+0000"),
        (b"a:\n\tb: 1\n", 2, "tab"),
        ("a:\xa01\nb:\xa02\n".encode(), 1, "U+00A0"),
        ("a: 1\nb:\xa02\nc: 3\n".encode(), 2, "U+00A0"),
        (b"```yaml\na: 1\n```", 1, "Markdown"),
        (b"a: 1\n b: 2\n", 2, "not valid YAML"),
        (b'{"a":\n1,}', 2, "strict JSON"),
        (b'{"a": NaN}', 1, "finite"),
        (b"a: .inf", 1, "quotes"),
        (b"a: {{ name }}", 1, "template"),
        (b"a: *b", 1, "no anchor"),
        (b"a: &a\n  b: *a", 2, "contains it"),
        (b"a: {<<: 1}", 1, "takes a mapping"),
        (BOMB.encode(), 15, "aliases expand"),
        (b"a: &a " + b"x" * (1 << 20) + b"\nb: [" + b"*a," * 20 + b"]", 2, "aliases expand"),
        (b"[" * 200_000, 1, "nested"),
        (b"a: &a " + b"[" * 40 + b"]" * 40 + b"\nb: " + b"[" * 40 + b"*a" + b"]" * 40, 2, "nested"),
        (b'{"a":' * 200_000, 1, "nested"),
        (b"#" * (MAX_BYTES + 1), 0, "larger than 10 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_line_and_cause(data, line, cause):
    with pytest.raises(Refusal) as error:
        parse_documents(data, "f")
    (problem,) = error.value.problems
    assert (problem.source, problem.line) == ("f", line)
    assert cause in str(problem)


def test_paths_print_as_text():
    assert format_path(("spec", "containers", 0, "name")) == "spec.containers[0].name"
    assert "\x1b" not in format_path(("\x1b[2J",))
