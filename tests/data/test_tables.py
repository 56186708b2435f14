from io import BytesIO

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from gazeflow.data.skips import Skips
from gazeflow.data.tables import read_table
from gazeflow.errors import InputError
from tests.files import save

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


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
            if name == "hidden":
                sheet.hide()
    return buffer.getvalue()


SHEET = [[], ["Gaze labels"], ["image", "pitch", "yaw"], ["ç.jpg", 1.234, -20], [], [7, 0.1234567891234, 3.125]]


@pytest.mark.parametrize("decimal", [None, ",", "."])
@pytest.mark.parametrize(("last", "value"), [(2.5, 2.5), ("2", 2)])
def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path, decimal, last, value):
    content = workbook(notes=[["yaw", "is in degrees"]], empty=[], labels=[*SHEET, ["c.jpg", last, 0]], hidden=SHEET)
    rows = read(tmp_path / "t.xlsx", content, decimal=decimal)
    assert rows == [("ç.jpg", 1.234, -20), ("7", 0.1234567891234, 3.125), ("c.jpg", value, 0)]


def test_a_workbooks_numbers_keep_their_value_beside_typed_decimal_commas(tmp_path):
    path = save(tmp_path / "t.xlsx", workbook(labels=[*SHEET, ["c.jpg", "2,5", 0]]))
    table = read_table(path, {"pitch": "pitch"}, {}, Skips())
    assert table.numbers("pitch").tolist() == [1.234, 0.1234567891234, 2.5]
    assert table.where(1) == f"{path}:6"
    assert table.unused["image"] == ["ç.jpg", "7", "c.jpg"]


def test_a_workbook_with_a_sheet_for_each_person_or_a_cut_one_is_refused(tmp_path):
    with pytest.raises(InputError, match="'anna', 'ben' all have the columns"):
        read(tmp_path / "t.xlsx", workbook(anna=SHEET, ben=SHEET))
    with pytest.raises(InputError, match="cannot read this workbook"):
        read(tmp_path / "t.xlsx", workbook(anna=SHEET)[:900])


@pytest.mark.parametrize(("content", "options"), [
    (CLEAN.encode("cp1252"), "`data.encoding`.*`--encoding`"),
    (CLEAN.replace("ç", "c").encode("utf-16-le"), "`data.encoding`.*`--encoding`"),
    ("image,tilt,yaw\n", "`data.columns`"),
])  # fmt: skip
def test_messages_name_an_option_only_where_the_table_has_it(tmp_path, content, options):
    with pytest.raises(InputError, match=options):
        read(tmp_path / "t.csv", content, encoding="utf-8")
    with pytest.raises(InputError) as refusal:
        read(tmp_path / "t.csv", content)
    assert "`data." not in str(refusal.value)


def test_an_unknown_encoding_and_an_open_decimal_mark_are_named(tmp_path):
    with pytest.raises(InputError, match="'windows' is not an encoding"):
        read(tmp_path / "t.csv", CLEAN, encoding="windows")
    with pytest.raises(InputError, match=r"`data\.decimal`.*`--decimal`"):
        read(tmp_path / "t.csv", "image\tpitch\tyaw\na.jpg\t1\t1,234\n")


def test_parquet_under_a_latin_1_name_keeps_its_other_columns(tmp_path):
    pl.DataFrame({"line": ["a"], "marks": [[1, 2]], "Yaw": [1.5]}).write_parquet(buffer := BytesIO())
    table = read_table(save(tmp_path / "caf\udce9.parquet", buffer.getvalue()), {"yaw": "yaw"}, {}, Skips())
    assert (table.numbers("yaw").tolist(), table.unused) == ([1.5], {"line": ["a"]})
