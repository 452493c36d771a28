import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import cli, metrics, sliding_frames, square_video, table, write_pictures

MARKUP = "=1<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    program = next(found, None)
    if program is None and not os.environ.get("CI"):
        pytest.skip("no Chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


def visit(browser, report, tmp_path):
    """Open a copy of the report that has no neighbours, and check what every page must do."""
    alone = shutil.copy(report, tmp_path / "alone.html")
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(alone.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert errors == []
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for width in (380, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def test_the_report_after_training(browser, trained, tmp_path):
    page = visit(browser, trained / "report.html", tmp_path)
    assert page.inner_text("#map b") == f"{metrics(trained)['map']:.3f}"
    concepts = table(trained / "concepts.csv")
    assert page.locator("#concepts a").all_inner_texts() == [row["label"] for row in concepts]
    assert page.inner_text("#confusions tbody td") == concepts[0]["positives"]
    page.click("#concepts a >> text=red")
    assert page.inner_text(":target h4") == "Best hits"
    assert page.locator(":target img").count() >= 3
    assert page.locator(":target polyline").bounding_box()["width"] > 150


def test_mistakes_are_shown(browser, colours, trained, tmp_path):
    (tmp_path / "t.csv").write_text(
        f"path,label,split\n{colours.parent}/00.mp4,blue,test\n{colours.parent}/02.mp4,red,test"
    )
    data = "data=table", f"data.root={tmp_path / 't.csv'}"
    cli("eval", f"ckpt={trained / 'model.ckpt'}", *data, f"out={tmp_path / 'out'}")
    page = visit(browser, tmp_path / "out/report.html", tmp_path)
    assert page.locator("#concept-1 h4").all_inner_texts() == ["Worst false alarms", "Worst misses"]
    assert page.locator("#confusions td").all_inner_texts() == ["", "1", "1", ""]


def test_timelines_and_the_users_text(browser, colours, tmp_path):
    data = shutil.copytree(colours.parent, tmp_path / "data")
    (data / "labels.csv").write_text(colours.read_text().replace("red", MARKUP))
    cli("train", "backbone=tiny", "data=table", f"data.root={data}", f"out={tmp_path / 'train'}")
    assert MARKUP in visit(browser, tmp_path / "train/report.html", tmp_path).inner_text(
        "#concepts"
    )

    video = square_video(tmp_path / f"{MARKUP}.mp4", [(0, 20, 60)], 100, length=80)
    cli(
        "predict",
        f"ckpt={tmp_path / 'train/model.ckpt'}",
        f"input={video}",
        f"out={tmp_path / 'out'}",
    )
    page = visit(browser, tmp_path / "out/report.html", tmp_path)
    assert page.inner_text("section h3").startswith(video.name)
    assert page.locator("img").count() == 1
    lane, band = (
        page.locator(".lanes svg").first.bounding_box(),
        page.locator(".lanes rect").bounding_box(),
    )
    assert (band["x"] - lane["x"]) / lane["width"] == pytest.approx(0.25, abs=0.07)
    assert band["width"] / lane["width"] == pytest.approx(0.5, abs=0.13)
    assert table(tmp_path / "out/segments.csv")[0]["label"] == f"'{MARKUP}"


@pytest.mark.parametrize(
    ("experiment", "stages"),
    [
        ("flow", ["arrows", "flow", "truth", "error"]),
        ("segment", ["flow", "boundaries", "inside map", "mask"]),
    ],
)
def test_the_stages_of_an_evaluation(browser, experiment, stages, tmp_path):
    out = tmp_path / "out"
    cli("eval", f"experiment={experiment}", "flow=fast", "data.videos=2", f"out={out}")
    page = visit(browser, out / "report.html", tmp_path)
    key, value = next(iter(metrics(out).items()))
    assert page.inner_text(f"#{key} b") == f"{value:.3f}"
    page.click("#sequences a >> text=scene01")
    assert f"{float(table(out / 'sequences.csv')[1][key]):.3f}" in page.inner_text(":target h3")
    row = page.locator(":target .stages").first
    captions = row.locator("figcaption").all_inner_texts()
    assert [caption.partition(",")[0] for caption in captions[1:]] == stages
    assert len({image.bounding_box()["y"] for image in row.locator("img").all()}) == 1


@pytest.mark.parametrize(
    ("experiment", "pictures"), [("flow", 9), ("segment", 15), ("stabilize", 8)]
)
def test_motion_pages_keep_names_as_text(browser, experiment, pictures, tmp_path):
    source = write_pictures(tmp_path / MARKUP, sliding_frames(6))
    cli(
        "predict",
        f"experiment={experiment}",
        "flow=fast",
        f"input={source}",
        f"out={tmp_path / 'o'}",
    )
    page = visit(browser, tmp_path / "o/report.html", tmp_path)
    assert page.inner_text("section h3").startswith(MARKUP)
    assert page.locator("img").count() == pictures
