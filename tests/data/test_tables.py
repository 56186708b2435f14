import numpy as np
import pytest

from gazeflow.data.skips import Skips
from gazeflow.data.tables import read_table
from gazeflow.errors import InputError

CLEAN = "image,pitch,yaw\na b.jpg,-1.5,20\nç.jpg,0.25,-3.125\n"
SAVED = {
    "crlf and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "european": "image;pitch;yaw\na b.jpg;-1,5;20\nç.jpg;0,25;-3,125\n",
    "european in quotes": '"image","pitch","yaw"\n"a b.jpg","-1,5","20"\n"ç.jpg","0,25","-3,125"\n',
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title and empty rows": "Gaze labels, first pitch session,,\n,,\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "typed": "Image, Pitch, YAW\na b.jpg , −1.5°, +20\nç.jpg, .25, -3.125\n",
    "spare columns": CLEAN.replace("\n", ",,\n"),
    "header repeated": CLEAN.replace("20\n", "20\nimage,pitch,yaw\n"),
}


def read(path, content, skips=None, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(
        path, {name: name for name in ("image", "pitch", "yaw")}, {}, Skips() if skips is None else skips, **options
    )
    return list(zip(table.text("image"), table.numbers("pitch"), table.numbers("yaw"), strict=True))


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, how):
    skips = Skips()
    assert read(tmp_path / "t.csv", SAVED[how], skips) == [("a b.jpg", -1.5, 20), ("ç.jpg", 0.25, -3.125)]
    assert not len(skips)


@pytest.mark.parametrize(("content", "cause"), [
    (CLEAN.encode("cp1252"), r"t\.csv:3: this is not utf-8"),
    (CLEAN.encode("utf-16"), "not utf-8"),
    ("image\tpitch\tyaw\na.jpg\t1\t1,234\n", r"t\.csv:2: cannot tell .*'1,234'"),
    ("image;pitch;yaw\na.jpg;1;1,5\nb.jpg;1;2.5\n", r"t\.csv:3: cannot tell"),
    ("image,pich,yaw\na.jpg,1,2\n", "no column 'pitch'. Did you mean 'pich'"),
    ("image,pitch,yaw,Yaw\n", "two columns"),
    ('image,pitch,yaw\n"a.jpg,1,2\nb.jpg,1,2\n', r"t\.csv:2: a quotation mark"),
    ("", "empty"),
])  # fmt: skip
def test_an_ambiguous_or_broken_table_gets_its_cause_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "t.csv", content)


def test_options_settle_what_the_file_leaves_open(tmp_path):
    content = "image\tpitch\tyaw\nç.jpg\t1\t1,234\n".encode("utf-16")
    assert read(tmp_path / "t.csv", content, decimal=",", encoding="utf-16") == [("ç.jpg", 1, 1.234)]
    assert read(tmp_path / "t.csv", content, decimal=".", encoding="utf-16") == [("ç.jpg", 1, 1234)]


def test_one_columns_decimal_commas_settle_anothers_thousands(tmp_path):
    assert read(tmp_path / "t.csv", "image;pitch;yaw\na.jpg;1.250;0,5\n") == [("a.jpg", 1250, 0.5)]


def test_a_space_joins_digits_only_where_it_groups_thousands(tmp_path):
    rows = read(tmp_path / "t.csv", "image,pitch,yaw\na.jpg,1 250.5,0.5 3\n")
    np.testing.assert_equal(rows, [("a.jpg", 1250.5, np.nan)])


def test_unquoted_decimal_commas_never_shift_into_the_next_column(tmp_path):
    skips = Skips()
    rows = read(tmp_path / "t.csv", "image,pitch,yaw\n\na.jpg,1,5,20\nb.jpg,2\nc.jpg,3,\n", skips)
    np.testing.assert_equal(rows, [("c.jpg", 3, np.nan)])
    assert [where[-1] for where, _, _ in skips.rows] == ["3", "4"]
