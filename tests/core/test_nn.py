import pytest

import ranksplit as rs

torch = pytest.importorskip("torch")


def planted(**options):
    return torch.tensor(rs.datasets.planted(20, 14, 2, size=20, **options).X, requires_grad=True)


@pytest.mark.parametrize("options", [{}, {"rank": 2}, {"method": "godec", "rank": 2}])
def test_gradcheck_on_a_planted_problem(options):
    assert torch.autograd.gradcheck(rs.nn.RobustPCALayer(**options), planted(), fast_mode=True)


def test_gradcheck_with_noise_needs_the_curvature_term():
    layer = rs.nn.RobustPCALayer(2)
    assert torch.autograd.gradcheck(layer, planted(noise=0.1), fast_mode=True)


def test_what_is_saved_does_not_grow_with_iterations():
    def saved(iterations):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: sizes.append(t.numel()) or t, lambda t: t
        ):
            rs.nn.RobustPCALayer(2, tol=0, max_iter=iterations, warn=False)(planted(noise=0.01))
        return sum(sizes)

    assert saved(20) == saved(200) > 0


def test_batches_and_gaps():
    X = (
        torch.stack([planted(missing=0.05, random_state=seed) for seed in (0, 1)])
        .detach()
        .requires_grad_()
    )
    L, S = rs.nn.RobustPCALayer(2)(X)
    assert L.shape == S.shape == X.shape
    (L.sum() + S.sum()).backward()
    assert X.grad.isfinite().all()
    assert (X.grad[X.isnan()] == 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_gradcheck_entry_by_entry(seed):
    X = torch.tensor(rs.datasets.planted(10, 8, 1, random_state=seed).X, requires_grad=True)
    assert torch.autograd.gradcheck(rs.nn.RobustPCALayer(), X)


def test_the_forward_pass_recovers_the_truth():
    problem = rs.datasets.planted(60, 40, 3)
    L, S = rs.nn.RobustPCALayer()(torch.tensor(problem.X, dtype=torch.float32))
    assert L.dtype == torch.float32
    assert rs.metrics.relative_error(L, problem.low_rank) < 1e-6
    assert rs.metrics.f_measure(S, problem.sparse) == 1
