"""Jobs as real processes: several at once, killed, and resumed."""

import os
import signal
import subprocess
import sys
import time

import pytest
import torch

from tests.helpers import CHECKOUT, ON_CPU, cli, metrics, python, refusal, scores, table

TUNE = ["model.frozen=false", "model.finetune.clips=2", "reader=pyav", "trainer.precision=32"]


def data(colours):
    return ["backbone=tiny", "data=table", f"data.root={colours}"]


def script(name, *arguments, code=0):
    result = python(CHECKOUT / name, ON_CPU, *arguments)
    assert result.returncode == code, result.stderr
    return result


def test_a_sweep_on_two_processes_equals_one_process(colours, tmp_path):
    settings, one = [*data(colours), "data.subset=all"], tmp_path / "one"
    cli("train", *settings, f"out={one}")
    fresh = f"cache.dir={tmp_path / 'cache'}"
    sweep = "-m", "pooling=attention,max", "trainer.devices=2"
    script("train.py", *settings, *sweep, fresh, f"out={tmp_path / 'sweep'}")
    assert sorted(p.name for p in (tmp_path / "sweep").iterdir()) == ["0", "1", "multirun.yaml"]
    assert len(scores(tmp_path / "sweep/0")) == 2 * 43  # which two processes cannot share evenly
    assert metrics(tmp_path / "sweep/0") == metrics(one)
    torch.testing.assert_close(scores(tmp_path / "sweep/0"), scores(one), atol=1e-3, rtol=0)
    assert "part: max" in (tmp_path / "sweep/1/config.yaml").read_text()


def test_fine_tuning_on_two_processes_equals_one(colours, tmp_path):
    # Batches of 1 or 2 videos, so that the second process is sometimes idle.
    settings = *data(colours), *TUNE, "trainer.max_epochs=1", "model.finetune.batch_size=2"
    cli("train", *settings, f"out={tmp_path / 'one'}")
    script("train.py", *settings, "trainer.devices=2", f"out={tmp_path / 'two'}")
    torch.testing.assert_close(
        scores(tmp_path / "two"), scores(tmp_path / "one"), atol=5e-3, rtol=0
    )


def test_one_video_on_two_processes_under_torchrun(colours, trained, tmp_path):
    (tmp_path / "t.csv").write_text(f"path,label,split\n{colours.parent / '00.mp4'},red,test")
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"
    launcher += "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    settings = f"ckpt={trained / 'model.ckpt'}", "data=table", "data.root=t.csv", ON_CPU
    result = python(*launcher, CHECKOUT / "eval.py", *settings, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (out,) = (tmp_path / "runs").iterdir()
    assert len(table(out / "scores.csv")) == 2


def test_an_error_on_two_processes_is_one_short_message(tmp_path):
    settings = "backbone=tiny", "data=folder", f"data.root={tmp_path / 'absent'}"
    result = script("train.py", *settings, "trainer.devices=2", f"out={tmp_path / 'out'}", code=1)
    assert result.stderr.count("does not exist") == 1
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("overrides", "how"),
    [
        ([*TUNE, "trainer.max_epochs=6"], signal.SIGKILL),
        (["trainer.max_epochs=60"], signal.SIGTERM),
    ],
)
def test_a_killed_run_resumes_to_the_same_weights(colours, tmp_path, capsys, overrides, how):
    settings, out = [*data(colours), *overrides], tmp_path / "killed"
    command = [sys.executable, CHECKOUT / "train.py", *settings, ON_CPU, f"out={out}"]
    environment = {**os.environ, "OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as job:
        while not list(out.glob("resume/[!.]*.ckpt")):
            assert job.poll() is None
            time.sleep(0.01)
        job.send_signal(signal.SIGSTOP)
        try:
            assert "still running" in refusal(capsys, "train", *settings, f"out={out}")
        finally:
            job.send_signal(how)
            job.send_signal(signal.SIGCONT)
    assert job.returncode != 0
    assert not (out / "model.ckpt").exists()
    cli("train", *settings, f"out={out}")
    assert "Resuming" in capsys.readouterr().err
    cli("train", *settings, f"out={tmp_path / 'unbroken'}")
    resumed, unbroken = (
        torch.load(run / "model.ckpt")["state"] for run in (out, tmp_path / "unbroken")
    )
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
