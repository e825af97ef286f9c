import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import ranksplit as rs
from ranksplit.completion import complete_ratings
from ranksplit.completion.fakes import find_fake_groups
from ranksplit.completion.ids import Ids
from ranksplit.completion.ranking import best_columns
from ranksplit.completion.scale import Scale
from ranksplit.datasets.ratings import planted_ratings
from ranksplit.support.threads import Workers


@pytest.fixture(scope="module")
def data():
    return planted_ratings(600, 500, density=0.1)


@pytest.fixture(scope="module")
def clean(data):
    return rs.complete(data.train)


def rmse(predict, test):
    return np.sqrt(np.mean((predict(test.row, test.col) - test.data) ** 2))


def ridge_als(train, rank, ridge):
    """The textbook method, on dense arrays."""
    seen, mean = train.toarray() > 0, train.data.mean()
    sides = [0.1 * np.random.default_rng(0).standard_normal((n, rank + 1)) for n in train.shape]
    for side in [0, 1] * 10:
        other = sides[1 - side]
        mask, values = (seen.T, train.T.toarray()) if side else (seen, train.toarray())
        design = np.c_[np.ones(len(other)), other[:, 1:]]
        gram = np.tensordot(mask * 1.0, design[:, :, None] * design[:, None], 1)
        pull = (mask * (values - mean - other[:, 0])) @ design
        sides[side] = np.linalg.solve(gram + np.diag([3] + [ridge] * rank), pull[..., None])[..., 0]
    p, q = sides
    return lambda u, i: (mean + p[u, 0] + q[i, 0] + (p[u, 1:] * q[i, 1:]).sum(axis=1)).clip(1, 5)


def groups_in(ratings):
    with Workers(2) as workers:
        return find_fake_groups(ratings.tocsr(), Scale.of(ratings.data), workers)


@pytest.mark.parametrize("selection", [0.0, 1.0])
def test_no_worse_than_the_best_ridge_als(selection):
    data = planted_ratings(500, 400, density=0.08, selection=selection)
    rivals = [ridge_als(data.train, rank, ridge) for rank in (2, 6) for ridge in (4, 8, 12)]
    ours = rmse(rs.complete(data.train).predict, data.test)
    assert ours < min(rmse(rival, data.test) for rival in rivals)


def test_validation_foretells_the_test_error(data, clean):
    assert clean.choices["validation_rmse"] == pytest.approx(
        rmse(clean.predict, data.test), abs=0.04
    )
    assert clean.fake_groups == [] and clean.converged


@pytest.mark.parametrize("nuke", [False, True])
@pytest.mark.parametrize("profile", ["random", "average", "bandwagon"])
def test_fake_groups_are_named_and_move_nothing(data, clean, profile, nuke):
    attacked = data.attacked(profile=profile, nuke=nuke)
    c = rs.complete(attacked.train)
    np.testing.assert_array_equal(c.fake_users, attacked.fake_users)
    (group,) = c.fake_groups
    assert group.direction == ("nuke" if nuke else "push")
    assert set(attacked.targets) <= set(group.items)
    pairs = np.arange(600)[:, None], attacked.targets
    assert np.abs(c.predict(*pairs) - clean.predict(*pairs)).mean() < 0.02
    assert c.outliers[attacked.fake_users].nnz == attacked.train.nnz - data.train.nnz


@pytest.mark.parametrize("nuke", [False, True])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_a_group_with_one_or_two_targets_is_found_by_its_padding(data, n_targets, nuke):
    attacked = data.attacked(n_targets=n_targets, nuke=nuke)
    (group,) = groups_in(attacked.train)
    assert group.users.tolist() == attacked.fake_users.tolist()
    assert group.items.tolist() == attacked.targets.tolist()


def test_fans_of_a_niche_who_all_love_one_item_are_honest(data):
    rng, table = np.random.default_rng(0), data.train.toarray()
    niche = np.argsort((table > 0).sum(axis=0))[:120]
    fans = np.zeros((25, table.shape[1]))
    fans[:, niche] = rng.integers(2, 5, (25, 120)) * (rng.random((25, 120)) < 0.3)
    fans[:, data.attacked(n_targets=1).targets] = 5
    assert groups_in(sp.coo_array(np.vstack([table, fans]))) == []


def test_an_item_that_nobody_else_has_rated_is_no_target(data):
    attacked = data.attacked(n_targets=1)
    table = attacked.train.toarray()
    table[:600, attacked.targets] = 0
    assert groups_in(sp.coo_array(table)) == []


def test_two_groups_are_told_apart(data):
    first = data.attacked(random_state=1)
    second = first.attacked(nuke=True, random_state=2)
    found = {group.direction: group.users.tolist() for group in groups_in(second.train)}
    assert found == {"push": first.fake_users.tolist(), "nuke": second.fake_users.tolist()}


def test_fakes_who_copy_real_profiles_are_found(data):
    table, targets = data.train.toarray(), data.attacked().targets
    copies = table[:20].copy()
    copies[:, targets] = 5
    (group,) = groups_in(sp.coo_array(np.vstack([table, copies])))
    assert group.users.tolist() == list(range(600, 620))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"communities": 6},
        {"communities": 6, "noise": 0.4, "density": 0.15},
        {"taste": 1.2, "rank": 2},
    ],
)
def test_honest_communities_are_not_reported(keywords, seed):
    assert groups_in(planted_ratings(**keywords, random_state=seed).train) == []


def test_corrupt_ratings_are_ignored_and_listed(data, clean):
    train = data.train.copy()
    bad = np.random.default_rng(0).random(train.nnz) < 0.03
    train.data[bad] = 55
    c = rs.complete(train)
    assert rmse(c.predict, data.test) < rmse(clean.predict, data.test) + 0.01
    assert c.outliers[train.row[bad], train.col[bad]].all()
    assert (c.suspects().values[: bad.sum()] == 55).all()


def test_mostly_top_ratings_are_not_biased_upwards(data):
    train = data.train.copy()
    train.data = np.where(train.data >= 3, 5, train.data)
    predicted = rs.complete(train).predict(*train.coords)
    assert predicted.mean() == pytest.approx(train.data.mean(), abs=0.03)


def test_exactly_low_rank_sparse_data_with_outliers():
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((300, 4)) @ rng.standard_normal((4, 200))
    rows, cols = np.nonzero(rng.random(truth.shape) < 0.25)
    values = truth[rows, cols] + 20 * (rng.random(len(rows)) < 0.03)
    c = rs.complete(sp.coo_array((values, (rows, cols))))
    assert c.rank == 4
    assert np.abs(c.cleaned - truth).max() < 1e-2


def test_unseen_users_and_items(data, clean):
    counts = np.bincount(data.train.col)
    popular = np.flatnonzero(counts > 60)
    means = np.bincount(data.train.col, data.train.data)[popular] / counts[popular]
    assert np.abs(clean.predict(10_000, popular) - means).mean() < 0.25
    assert 2.8 < clean.predict(10_000, 10_000) < 4
    assert clean.predict(np.arange(600), 10_000).std() > 0.2
    with pytest.raises(rs.InputError, match="positions"):
        clean.predict(-1, 0)


def test_top_items_are_the_best_unrated_ones(data, clean):
    best = clean.top_items([3, 8], 5)
    assert best.users.tolist() == [3] * 5 + [8] * 5
    predicted = clean.predict(8, np.arange(500))
    predicted[data.train.col[data.train.row == 8]] = -np.inf
    np.testing.assert_allclose(best.ratings[5:], np.sort(predicted)[::-1][:5])
    assert len(clean.top_items(8, 10_000).items) == np.isfinite(predicted).sum()


@pytest.mark.parametrize(("width", "n"), [(1, 1), (7, 7), (300, 3), (1000, 10), (1000, 400)])
def test_ranking_agrees_with_a_full_sort(width, n):
    rng = np.random.default_rng(width)
    merits = rng.standard_normal((9, width)).round(1)
    merits[rng.random(merits.shape) < np.linspace(0, 1, 9)[:, None]] = -np.inf
    rows, columns = best_columns(merits, n)
    for row, line in enumerate(merits):
        order = np.argsort(-line, kind="stable")[:n]
        assert columns[rows == row].tolist() == order[np.isfinite(line[order])].tolist()


def test_top_items_do_not_depend_on_the_blocks(clean, monkeypatch):
    users = [5, 10_000, 599, 0, 5]
    together = clean.top_items(users, 4)
    monkeypatch.setattr("ranksplit.completion.result._BLOCK_CELLS", 1000)
    np.testing.assert_array_equal(clean.top_items(users, 4), together)
    assert not len(clean.top_items([]).items)


@pytest.mark.parametrize("names", [[0, 3, 9], [-4, 3, 9], [2, 3, 10**12]])
def test_ids_are_found_however_they_are_spread(names):
    ids, positions = Ids.collect("user", names[::-1])
    assert positions.tolist() == [2, 1, 0]
    assert ids.positions([names[2], -1, 1, 10, 10**15, 3]).tolist() == [2, -1, -1, -1, -1, 1]


def test_a_mostly_empty_table_of_stars_is_ratings(data, clean):
    table = data.train.toarray()
    np.testing.assert_array_equal(
        rs.complete(np.where(table > 0, table, np.nan)).filled, clean.filled
    )


def test_zeros_count_and_repeats_are_averaged():
    ratings = sp.coo_array(([0.0, 2, 4, np.nan, 1], ([0, 1, 1, 2, 2], [0, 1, 1, 2, 0])), (3, 3))
    c = rs.complete(ratings)
    assert c.observed.nnz == 3 and c.filled[0, 0] == 0 and c.filled[1, 1] == 3
    assert ratings.nnz == 5


@pytest.mark.parametrize("values", [[4], [3, 3, 3], [1, 5, 2], [0] * 400, [0, 1] * 200])
def test_tiny_and_constant_ratings(values):
    count = np.arange(len(values))
    c = complete_ratings(count % 23, count % 19, values)
    assert min(values) <= c.predict(0, 1) <= max(values)


def test_a_huge_shape_is_never_made_dense(data):
    train = data.train
    spread = sp.coo_array((train.data, (train.row * 500, train.col * 500)), (300_000, 250_000))
    tracemalloc.start()
    c = rs.complete(spread)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and sp.issparse(c.outliers)
    with pytest.raises(rs.InputError, match="predict"):
        c.filled  # noqa: B018


def test_ids_survive_saving(data, tmp_path):
    attacked = data.attacked()
    train = attacked.train
    c = complete_ratings([f"u{row}" for row in train.row], train.col * 7, train.data)
    c.save(tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    assert set(loaded.fake_users) == {f"u{row}" for row in attacked.fake_users}
    assert loaded.fake_groups[0].items.tolist() == (attacked.targets * 7).tolist()
    pairs = ["u1", "u2", "nobody"], [7, 8, 14]
    np.testing.assert_array_equal(loaded.predict(*pairs), c.predict(*pairs))
    assert loaded.predict("u1", "7") == c.predict("u1", 7) != c.predict("u1", 8)


def test_threads_do_not_change_the_result(data):
    one, three = (rs.complete(data.train, n_jobs=n).filled for n in (1, 3))
    np.testing.assert_array_equal(one, three)
