import os
import subprocess

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import CHECKOUT, ON_CPU, metrics, python, table


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, colours, tmp_path):
    pip = "-m", "pip", "--quiet"
    alone = "--no-deps", "--no-build-isolation"
    if source == "wheel":
        assert python(*pip, "wheel", *alone, "-w", tmp_path, CHECKOUT).returncode == 0
        (package,) = tmp_path.glob("*.whl")
    elif (CHECKOUT / ".git").exists():
        package = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    site = tmp_path / "site"
    installed = python(*pip, "install", *alone, "--target", site, package)
    assert installed.returncode == 0, installed.stderr

    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    where = python("-c", "import vidrec.cli.compose as c; print(c.config_folder())", **options)
    assert where.stdout.strip() == str(site / "vidrec/configs")
    for command in (
        ["train", "backbone=tiny", "data=table", f"data.root={colours}", "out=train"],
        ["predict", "ckpt=train/model.ckpt", f"input={colours.parent / '00.mp4'}", "out=predict"],
    ):
        subprocess.run([site / "bin/vidrec", *command, ON_CPU], check=True, **options)
    assert metrics(tmp_path / "train")["map"] == 1
    assert table(tmp_path / "predict/segments.csv")[0]["label"] == "red"


def test_the_notebook_runs(tmp_path):
    text = (CHECKOUT / "notebooks/concepts.ipynb").read_text()
    notebook = nbformat.reads(text.replace("convnext_tiny", "tiny"), 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert list(tmp_path.glob("runs/*/model.ckpt"))


def test_the_parsing_notebook_runs():
    notebook = NotebookClient(nbformat.read(CHECKOUT / "notebooks/parsing_by_motion.ipynb", 4))
    printed = "".join(output.text for output in notebook.execute().cells[-1].outputs)
    still, apart, together = printed.splitlines()
    assert " 0 of 20" in still
    assert "20 of 20" in apart
    assert " 0 of 20" in together
