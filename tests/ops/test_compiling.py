import shutil

import pytest
import torch
from torch._dynamo.exc import BackendCompilerFailed
from torch._dynamo.utils import counters

from vidrec.data.scenes import moving_scene
from vidrec.errors import InputError
from vidrec.motion import LucasKanade, VariationalFlow
from vidrec.ops import compiling
from vidrec.regions import MotionSegmenter


@pytest.mark.skipif(not shutil.which("g++"), reason="no compiler")
def test_compiled_kernels_give_the_eager_results_at_any_size(device, monkeypatch):
    def results(size):
        scene = moving_scene(3, 6, size)
        video = torch.stack([scene.render(number).frame for number in range(6)]).to(device)
        flows = [
            flow(video[:2] / 255, video[1:3] / 255) for flow in (VariationalFlow(), LucasKanade())
        ]
        return *flows, MotionSegmenter(VariationalFlow())(video)

    for size in ((100, 141), (129, 112)):
        expected = results(size)
        with monkeypatch.context() as patch:
            patch.setenv("VIDREC_COMPILE", "always")
            *flows, masks = results(size)
        for flow, eager in zip(flows, expected, strict=False):
            assert (flow - eager).abs().median() < 1e-3
            assert (flow - eager).abs().mean() < 0.1  # rounding can tip a choice between matches
        assert (masks != expected[2]).float().mean() < 0.005
    assert counters["stats"]["unique_graphs"] > 15
    assert not counters["graph_break"]


def test_only_large_jobs_without_gradients_compile(monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda *_, **__: lambda values: "compiled")
    monkeypatch.setattr(compiling, "_has_compiler", lambda: True)
    monkeypatch.setenv("VIDREC_COMPILE", "auto")
    kernel, values = compiling.fused(lambda values: "eager"), torch.ones(20, 20)
    compiling.expect(10_000)
    assert kernel(values) == "eager"
    with compiling.counted(values.expand(10**6, 1, 20, 20)):
        assert kernel(values) == "compiled"
    compiling.expect(10**9)
    assert kernel(values) == "compiled"
    assert kernel(values.clone().requires_grad_()) == "eager"
    monkeypatch.setattr(compiling, "_has_compiler", lambda: False)
    assert kernel(values) == "eager"
    monkeypatch.setenv("VIDREC_COMPILE", "yes")
    with pytest.raises(InputError, match="Unknown VIDREC_COMPILE 'yes'"):
        kernel(values)


def test_a_failing_compiler_costs_one_warning_unless_it_was_demanded(monkeypatch):
    def backend(*_):
        raise failure

    compile_, warnings = torch.compile, []
    monkeypatch.setattr(torch, "compile", lambda f, **_: compile_(f, backend=backend))
    monkeypatch.setattr(compiling, "_has_compiler", lambda: True)
    monkeypatch.setattr(compiling, "_has_failed", False)
    monkeypatch.setattr(compiling, "_expected", 10**9)
    monkeypatch.setattr(compiling.log, "warning", warnings.append)
    kernel, values = compiling.fused(lambda a, b: a + b), torch.ones(20, 20)
    for mode, failure in (("auto", torch.OutOfMemoryError("full")), ("always", OSError("no"))):
        monkeypatch.setenv("VIDREC_COMPILE", mode)
        with pytest.raises(BackendCompilerFailed, match=str(failure)):
            kernel(values, values)
    monkeypatch.setenv("VIDREC_COMPILE", "auto")
    with pytest.raises(RuntimeError, match=r"size|shape|broadcast"):
        kernel(values, values[:3])
    assert not warnings
    for _ in range(2):
        assert kernel(values, values).eq(2).all()
    assert [len(warning.splitlines()) for warning in warnings] == [1]
