from hypothesis import given
from hypothesis import strategies as st

from vidrec.io.tables import format_rows, read_rows, write_rows


def test_formulas_stay_text_and_numbers_stay_numbers():
    text = format_rows(["a"], [["=1+1"], ["@x"], ["-2+3"], ["+cmd"], ["-1"], [-0.5]])
    assert text.split() == ["a", "'=1+1", "'@x", "'-2+3", "'+cmd", "-1", "-0.5"]


@given(st.lists(st.text("ab'=+-@,;\"é 1", min_size=1).map(str.strip).filter(bool), max_size=5))
def test_what_is_written_is_read_back(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_rows(path, ["path", "label"], [[cell, cell] for cell in cells])
    assert [row.cells["label"] for row in read_rows(path, ["path", "label"])] == cells
