import torch

from tests.helpers import cli, metrics, table
from tests.report.test_browser import MARKUP, browser, visit  # noqa: F401
from vidrec.report import Mark, draw_boxes


def test_a_box_is_drawn_inside_its_edges_at_any_scale():
    frame = torch.zeros(3, 40, 60, dtype=torch.uint8)
    for side, scale in ((None, 1), (120, 2)):
        rows, columns = draw_boxes(frame, [Mark((10, 5, 30, 25), "true")], side)[2].nonzero().T
        edges = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert list(edges) == [10 * scale, 5 * scale, 30 * scale, 25 * scale]
    assert not frame.any()


def test_the_pages_show_hits_mistakes_and_text_as_text(browser, squares, localizer, tmp_path):  # noqa: F811
    stored = torch.load(localizer / "model.ckpt", weights_only=True)
    stored["description"]["labels"][1] = MARKUP
    torch.save(stored, tmp_path / "model.ckpt")
    lines = [line for line in squares.read_text().splitlines() if line[:2] in ("00", "01")]
    lines += ["03.mp4,", "02.mp4,red,4,10,10,40,40"]  # a square, and a box with none
    text = "\n".join(f"{squares.parent}/{line.replace(',red,', f',{MARKUP},')}" for line in lines)
    (tmp_path / "t.csv").write_text(f"path,label,frame,x1,y1,x2,y2\n{text}")
    data = "data=table", f"data.root={tmp_path / 't.csv'}", "data.subset=all"
    ckpt = f"ckpt={tmp_path / 'model.ckpt'}"

    cli("eval", ckpt, *data, f"out={tmp_path / 'eval'}")
    page = visit(browser, tmp_path / "eval/report.html", tmp_path)
    assert page.inner_text("#video_map b") == f"{metrics(tmp_path / 'eval')['video_map']:.3f}"
    assert page.locator("#classes a").all_inner_texts() == ["blue", MARKUP]
    sections = page.locator("#class-2 .examples > div").all_inner_texts()
    expected = ("Best hits", "00.mp4"), ("Worst false alarms", "03.mp4"), ("misses", "02.mp4")
    for section, (heading, file) in zip(sections, expected, strict=True):
        assert heading in section
        assert file in section

    cli("predict", ckpt, f"input={squares.parent / '00.mp4'}", f"out={tmp_path / 'predict'}")
    page = visit(browser, tmp_path / "predict/report.html", tmp_path)
    assert page.inner_text("figcaption").startswith(MARKUP)
    assert table(tmp_path / "predict/segments.csv")[0]["label"] == f"'{MARKUP}"

    cli("eval", "experiment=proposals", *data, f"out={tmp_path / 'proposals'}")
    page = visit(browser, tmp_path / "proposals/report.html", tmp_path)
    assert page.inner_text("#mabo b") == f"{metrics(tmp_path / 'proposals')['mabo']:.3f}"
    assert page.locator("#curves polyline").first.bounding_box()["width"] > 400
