"""oneDNN's matrix products, against torch's own."""

import copy
import pickle

import pytest
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from taleframe.runtime.onednn import use_onednn

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")


@pytest.fixture
def plain(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(12, 20), Conv1D(20, 20), nn.Linear(20, 7, bias=False))
    for weight in layers.parameters():
        nn.init.normal_(weight, std=0.3)
    return layers.requires_grad_(False)


def on_onednn(model):
    use_onednn(fast := copy.deepcopy(model))
    return pickle.loads(pickle.dumps(fast))


@pytest.mark.parametrize(
    "cut", [lambda x: x, lambda x: x[:, -1], lambda x: x.transpose(0, 1), lambda x: x[0, 0], lambda x: x[:0]]
)
def test_results_and_gradients_are_torchs_own(plain, cut):
    fast = on_onednn(plain)
    rows = torch.randn(3, 5, 12, requires_grad=True)
    assert not {*map(type, fast)} & {*map(type, plain)}
    results = [model(cut(rows)) for model in (fast, plain)]
    torch.testing.assert_close(*results)
    for loss in (torch.sum, lambda result: result.sin().sum()):
        gradients = (torch.autograd.grad(loss(each), rows, retain_graph=True) for each in results)
        torch.testing.assert_close(*gradients)


def test_padded_rows_leave_no_trace_and_results_can_be_changed_in_place(plain):
    rows = torch.randn(7, 43, 12, requires_grad=True)
    results = [model(rows).mul_(2) for model in (on_onednn(plain), plain)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each.sin().sum(), rows) for each in results))


def test_weights_keep_their_values_and_no_activation_is_kept_for_the_backward_pass(plain):
    use_onednn(fast := copy.deepcopy(plain))
    use_onednn(fast)  # a second time changes nothing
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), atol=0, rtol=0)
    assert fast[1].weight.T.is_contiguous()
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(kept.append, lambda _: None):
        assert fast(torch.randn(4, 12, requires_grad=True)).requires_grad
    assert not kept


@pytest.mark.parametrize("thawed", ["weight", "bias"])
def test_a_layer_that_is_thawed_learns(plain, thawed):
    models = (on_onednn(plain), plain)
    rows = torch.randn(4, 12)
    for model in models:
        getattr(model[1], thawed).requires_grad_(True)
        model(rows).sum().backward()
    torch.testing.assert_close(*([weight.grad for weight in model.parameters()] for model in models))


def test_other_precisions_are_left_to_torch(plain):
    rows = torch.randn(4, 12)
    with torch.autocast("cpu", torch.bfloat16):
        assert on_onednn(plain)(rows).dtype == torch.bfloat16
    assert on_onednn(plain).double()(rows.double()).dtype == torch.float64
    assert [*map(type, on_onednn(plain.bfloat16()))] == [*map(type, plain)]
