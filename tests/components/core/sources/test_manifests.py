import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from photomill.components.core.runtime.errors import InputError
from photomill.components.core.sources.manifests import parse_manifest

PLAIN = [("a/1.jpg", "rose", ""), ("b/2 x.jpg", "tulip", "")]
WITH_SPLITS = [("a/1.jpg", "rose", "train"), ("b/2 x.jpg", "tulip", "eval")]


def parse(text, name="m.csv"):
    return [(row.path, row.label, row.split) for row in parse_manifest(text.encode(), name)]


@pytest.mark.parametrize(
    "text",
    [
        "a/1.jpg,rose\nb/2 x.jpg,tulip",
        "rose,a/1.jpg\ntulip,b/2 x.jpg\n",
        "path\tlabel\na/1.jpg\trose\nb/2 x.jpg\ttulip\n",
        "\ufeffsep=;\r\nMy photos, 2026;;\r\n;;\r\nLABEL;Notes;File Name\r\n"
        "rose ;x, y;a/1.jpg\r\n;;\r\ntulip;;b\\2 x.jpg\r\n",
        "Photos 01/2026\n\nBild,Sorte\na/1.jpg,rose\nb/2 x.jpg,tulip\n",
        ',image_path,class\r0,"a/1.jpg", "rose"\r1,b/2 x.jpg,tulip\r',
        "path,label\na/1.jpg,rose\npath,label\nb/2 x.jpg,tulip\n",
    ],
)
def test_tables_as_people_save_them(text):
    assert parse(text) == PLAIN


def test_vertex_csv_leaves_out_fields_row_by_row():
    text = (
        "TRAINING,a/1.jpg,rose\nvalidation,b/2 x.jpg,tulip\nUNASSIGNED,c.jpg,train\nd.jpg,test\ntest,e.jpg\n,f.jpg,x\n"
    )
    assert parse(text) == [
        *WITH_SPLITS,
        ("c.jpg", "train", ""),
        ("d.jpg", "test", ""),
        ("e.jpg", "", "test"),
        ("f.jpg", "x", ""),
    ]


def test_json_lines():
    vertex = {
        "imageGcsUri": "a/1.jpg",
        "classificationAnnotation": {"displayName": "rose"},
        "dataItemResourceLabels": {"aiplatform.googleapis.com/ml_use": "training"},
    }
    plain = {"Path": "b/2 x.jpg", "label": "tulip", "split": "val"}
    text = "\r\n\r\n".join(map(json.dumps, [vertex, plain, {"path": "c.jpg", "label": 0}]))
    assert parse(text, "m.jsonl") == [*WITH_SPLITS, ("c.jpg", "0", "")]


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (b"a.jpg,rose\nb.jpg,rose,tulip\n", "m.csv", "line 2: more than one value"),
        (b"path,label\na.jpg,red, dark\n", "m.csv", "line 2: it has more cells"),
        (b"path,label,split\na.jpg,rose,holdout\n", "m.csv", "line 2: the split 'holdout'"),
        ("path,label\na.jpg,Café\n".encode("cp1252"), "m.csv", "line 2: the text is not UTF-8"),
        (b"name,age\nann,3\n", "m.csv", "no photo paths"),
        (b'{"path": "a.jpg", "label": "x"}\n{broken\n', "m.jsonl", "line 2: it is not one JSON object"),
        (b'{"path": "a.jpg", "labels": ["x", "y"]}', "m.jsonl", "one label"),
    ],
)
def test_what_is_ambiguous_is_named(data, name, message):
    with pytest.raises(InputError, match=f"{name}, .*{message}"):
        parse_manifest(data, name)


WORDS = st.text("abcÉü花 ,;'\"()[]=-", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    rows=st.lists(
        st.tuples(WORDS.map("{}.jpg".format), WORDS, st.sampled_from(["", "train", "test"])), min_size=1, max_size=6
    ),
    order=st.permutations(range(3)),
    separator=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    above=st.sampled_from([[], [["Export of May"]], [["Photos", "", ""], []]]),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_any_way_of_saving_gives_the_same_rows(rows, order, separator, newline, case, above, mark):
    text = io.StringIO()
    table = [[row[at] for at in order] for row in [tuple(map(case, ("path", "label", "split"))), *rows]]
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows([*above, *table, ["", "", ""]])
    assert parse(mark + text.getvalue()) == rows
