import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import Linear

from gnn_impls.layers.linear import project
from gnn_impls.layers.sparse_features import dropout

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* is in beta state")


def uncoalesced(x):
    coo = x.to_sparse_coo()
    indices, values = coo.indices().flip(1).repeat(1, 2), coo.values().flip(0).repeat(2) / 2
    return torch.sparse_coo_tensor(indices, values, x.shape, check_invariants=True)


def csr_int32(x):
    csr = x.to_sparse_csr()
    parts = csr.crow_indices().int(), csr.col_indices().int(), csr.values()
    return torch.sparse_csr_tensor(*parts, x.shape, check_invariants=True)


SPARSE = [
    torch.Tensor.to_sparse_coo,
    torch.Tensor.to_sparse_csr,
    torch.Tensor.to_sparse_csc,
    uncoalesced,
    csr_int32,
]


def features(fill=0.3, dtype=torch.float64):
    x = torch.randn(9, 7, dtype=dtype) * (torch.rand(9, 7) < fill)
    x[[0, 4, -1]] = x[:, -1] = 0
    return x


@pytest.mark.parametrize("to_sparse", SPARSE)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("fill", [0, 0.3])
def test_sparse_features_give_the_dense_output_and_gradient(to_sparse, dtype, fill):
    linear, x = Linear(7, 5).to(dtype), features(fill, dtype)
    grad = torch.randn(5, 9, dtype=dtype).T
    out, expected = project(linear, to_sparse(x)), linear(x)
    assert_close(out, expected)
    assert_close(*(torch.autograd.grad(each, linear.weight, grad) for each in (out, expected)))


def test_learned_sparse_values_get_their_gradient():
    linear, x = Linear(7, 5).double(), features().requires_grad_()
    (grad,) = torch.autograd.grad(project(linear, x.to_sparse_coo()).sum(), x)
    assert_close(grad, linear.weight.sum(0) * (x != 0))


def test_a_second_derivative_through_sparse_features():
    def second(x):
        loss = project(linear, x).square().sum()
        (grad,) = torch.autograd.grad(loss, linear.weight, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), linear.weight)

    linear, x = Linear(7, 5).double(), features()
    assert_close(second(x.to_sparse_coo()), second(x))


@pytest.mark.parametrize("convert", [torch.clone, *SPARSE])
def test_dropout_zeroes_its_share_and_rescales_the_rest(convert):
    x = torch.ones(200, 100).triu()
    given = convert(x)
    out = dropout(given, 0.75).to_dense()
    assert set(out.unique().tolist()) == {0, 4}
    assert not out[x == 0].any()
    assert (out != 0).sum() / x.sum() == pytest.approx(0.25, abs=0.02)
    assert_close(given.to_dense(), x)
    assert not dropout(given, 1).to_dense().any()
