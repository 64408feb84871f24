import functools

import numpy as np
import pytest
from rank_harness import SIZE, agree, assert_same, numbers
from scipy import linalg, ndimage, special

import sot_runtime as sot
from sot_runtime._dist import products

# For the long lists, each job splits in its own way.
one_split = pytest.mark.parametrize(
    "split", [{2: "columns", 3: "rows"}.get(SIZE, "tiles")], indirect=True
)


def kmeans(points, centroids, rounds):
    for _ in range(rounds):
        distances = ((points[:, None, :] - centroids[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        for k in range(len(centroids)):
            centroids[k] = points[labels == k].mean(axis=0)
    inertia = distances[np.arange(len(points)), labels].sum()
    return centroids, labels, np.bincount(labels), inertia


def test_kmeans(split):
    points = numbers(203, 3)
    agree(lambda x: kmeans(x, x[:4].copy(), 3), split, points, exact=False, gathers=True)


def test_kmeans_sends_only_sums(line, sent):
    points, start = numbers(2003, 3), numbers(4, 3, seed=1)
    sharded = sot.dist.shard(points, line, [0, -1])
    result = sot.jit(kmeans, fullgraph=True)(sharded, start.copy(), 3)
    assert max((size for _, size, _ in sent), default=0) <= 32 * SIZE**2
    assert result[1].dims_mapping == (0,)
    assert_same(kmeans(points, start, 3), result, exact=False)


MAPPINGS = [(0, -1), (-1, 1), (0, 1), (1, 0), None]


@pytest.mark.parametrize("left", MAPPINGS)
def test_matrix_products(grid, left):
    product = sot.jit(lambda a, b, v: (a @ b, a @ v, v @ b, v @ v, a.T @ a), fullgraph=True)
    a, b, v = numbers(19, 23), numbers(23, 17, seed=1), numbers(23)
    for right in MAPPINGS:
        pairs = (a, left), (b, right), (v, right and right[:1])
        operands = [sot.dist.shard(x, grid, how) if how else x for x, how in pairs]
        assert_same(product.__wrapped__(a, b, v), product(*operands), exact=False)
    assert not sot.stats(product).side_exits


def test_complex_products(split):
    a, b = numbers(19, 46).view(complex), numbers(23, 34, seed=1).view(complex)
    agree(lambda a, b: (a @ b, a.conj().T @ a), split, a, b, exact=False, gathers=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
def test_sums_of_narrow_integers_wrap(line, dtype):
    limits = np.iinfo(dtype)
    whole = np.random.default_rng(0).integers(limits.min, limits.max, (8, 200), dtype)
    assert_same(whole.sum(0, dtype), sot.dist.shard(whole, line, [0, -1]).sum(0, dtype=dtype))


def test_a_large_product_never_holds_a_whole_operand(line, monkeypatch):
    monkeypatch.setattr(products, "_PANEL", 100)
    a, b = numbers(40, 30), numbers(30, 20)
    monkeypatch.setenv("SOT_GATHER_LIMIT", str(b.nbytes - 1))
    result = sot.jit(np.matmul)(*(sot.dist.shard(x, line, [0, -1]) for x in (a, b)))
    assert result.dims_mapping == (0, -1)
    assert_same(a @ b, result, exact=False)


def masked_updates(x):
    x[x < -1] = 0
    x[x > 1] = x[x > 1][::-1]
    x[x[:, 0] > 0] = np.arange(18.0)


def scattered_updates(x):
    rows = np.array([20, 3, -1, 3, 11])
    x[rows[1:3], rows[3:]] = 7.0
    np.add.at(x, rows, np.arange(18.0))
    x[5, 6] = x[20, 17]


def cluster_sums(x):
    sums = np.zeros((3, 18))
    np.add.at(sums, (x[:, 0] > 0) + (x[:, 1] > 0).astype(int), x)
    return sums


def with_nan(x):
    x[17, 4] = np.nan
    return x.max(), x.min(axis=0), np.argmax(x, axis=0), np.nansum(x)


WITHOUT_GATHERING = {
    "sums": lambda x: (x.sum(), x.sum(0), x.mean(1, keepdims=True), x.std(), np.prod(x, 0)),
    "sums of views": lambda x: (x.T.sum(1), x[::-2, 3:].sum(), x[4].sum(), x[:2].max(0)),
    "truths": lambda x: ((x > 2).any(), (x > -9).all(0), np.count_nonzero(x > 0)),
    "ties": lambda x: (np.argmax(x.round(), 0), np.argmin(x[::-1].round(), 0), x[:, 2].argmax()),
    "nan": with_nan,
    "scans": lambda x: (np.cumsum(x, 0), np.maximum.accumulate(x[::-1], 1)),
    "transposes": lambda x: x[:18] + x[:18].T,
    "joins": lambda x: (np.concatenate([x, x + 1]), np.stack([x, -x])),
    "picks": lambda x: (x[np.array([20, 0, -3])], x[np.array([1, 19]), np.array([0, 17])]),
    "counts": lambda x: np.bincount((x[:, 0] > 0).astype(int), x[:, 1], 3),
    "tables": lambda x: (np.interp(x, [0.0, 1.0], [2.0, 5.0]), np.arange(3.0).searchsorted(x)),
    "complex": lambda x: ((x * 1j + 2).imag, np.abs(x + 1j).sum()),
    "batches": lambda x: x[:, None, :] @ x[:, :, None],
    "scatters": scattered_updates,
    "cluster sums": cluster_sums,
}
OTHERS = {
    "sorts": lambda x: (np.sort(x), np.argsort(x, 0), np.median(x), np.unique(x.round())),
    "transforms": lambda x: (np.fft.rfft(x), np.fft.fft2(x)),
    "selections": lambda x: (x[x > 0], x[x[:, 0] > 0], np.nonzero(x > 1), x[x > 99]),
    "masked updates": masked_updates,
    "picks by data": lambda x: (x[np.argsort(x[:, 0])], x.take([3, 1], axis=1)),
    "reshapes": lambda x: (x.ravel()[5:] + 1, x.reshape(7, 3, 2, 9).max(1), x.T.reshape(-1)),
    "algebra": lambda x: (np.linalg.solve(x[:18], x[0]), np.trace(x[:18]), np.linalg.svd(x)[1]),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, 0).sum(-1),
    "library": lambda x: (np.convolve(x[:, 0], x[0]), np.histogram(x, 5), np.percentile(x, 30)),
}


@pytest.mark.parametrize("name", [*WITHOUT_GATHERING, *OTHERS])
@one_split
def test_operations(name, split):
    function = WITHOUT_GATHERING.get(name) or OTHERS[name]
    # A small operand, such as a column that is broadcast, may be gathered under any rule.
    gathers = name in OTHERS or name in ("cluster sums", "batches")
    agree(function, split, numbers(21, 18), exact=False, gathers=gathers)


@pytest.mark.parametrize("name", [*WITHOUT_GATHERING, *OTHERS])
def test_operations_outside_compiled_code(name, split):
    function, x = WITHOUT_GATHERING.get(name) or OTHERS[name], numbers(21, 18)
    sharded = split(x)
    assert_same((function(x), x), (function(sharded), sharded), exact=False)


def test_writes_through_views_that_no_rank_holds_in_one_piece(split):
    def write(x):
        x.reshape(-1)[7:300:3] += 1
        x.reshape(9, 42)[4, 5] = 3
        np.fill_diagonal(x, 2)
        np.flipud(x)[2].sort()
        np.random.default_rng(0).shuffle(x)
        np.asarray(x)[0] = 1
        x.flat[::19] = x.flat[1]

    agree(write, split, numbers(21, 18), gathers=True, whole=False)


def test_the_code_of_sharded_arrays_is_never_inlined(line):
    x = sot.dist.shard(np.arange(20.0), line, [0])
    first = sot.jit(lambda flat: flat[3])
    assert first(x.flat) == 3 and sot.stats(first).breaks == 1


def test_a_write_to_a_gathered_copy_is_not_lost_silently(split):
    x = split(numbers(21, 18))
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x)[0] = 1
    assert np.array(x).flags.writeable and sot.dist.gather(x).flags.writeable


def test_other_libraries_get_whole_arrays(line):
    def filtered(x):
        ndimage.laplace(x, output=(out := np.zeros_like(x)))
        return out, special.erf(x), linalg.qr(x)

    split = functools.partial(sot.dist.shard, mesh=line, dims_mapping=[0, -1])
    agree(filtered, split, numbers(21, 18), gathers=True, whole=False)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "f4", "c8", "c16", "m8[s]"])
@one_split
def test_dtypes(split, dtype):
    x = (numbers(19, 18) > 0).astype(int).astype(dtype)
    agree(lambda x: (x[1:] + x[:-1], x.sum(0), x.max()), split, x, gathers=dtype == "m8[s]")


def test_a_loop_over_elements_gathers_at_most_once_a_level(split, sent):
    def sweep(u):
        for _ in range(3):
            for i in range(1, 29):
                for j in range(1, 29):
                    u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        return u[3]

    u = numbers(30, 30)
    row = sot.jit(sweep, fullgraph=True)(sharded := split(u))
    assert (SIZE > 1) <= [kind for kind, _, _ in sent].count("gather") <= 3 and len(sent) < 1000
    assert row.base is sharded
    assert_same((sweep(u), u), (row, sharded))


def test_views_of_any_kind_hold_the_right_elements(split):
    rng, whole = np.random.default_rng(0), np.arange(6 * 10 * 4).reshape(6, 10, 4)
    for _ in range(60):
        views = (plain := whole.copy()), (sharded := split(whole))
        for _ in range(3):
            shape = views[0].shape
            bounds = [sorted(rng.integers(0, n + 1, 2).tolist()) for n in shape]
            index = tuple(slice(a, b + 1, rng.integers(1, 3)) for a, b in bounds)
            order, parts = rng.permutation(len(shape)), 2 - views[0].size % 2
            step = rng.choice(
                [
                    lambda x: x[index],  # noqa: B023
                    lambda x: x[::-1, None],
                    lambda x: x.transpose(order),  # noqa: B023
                    lambda x: x.reshape(-1, parts),  # noqa: B023
                    lambda x: x[-1] if x.ndim > 1 and len(x) else x,
                ]
            )
            views = tuple(map(step, views))
        for view in views:
            view *= -1
        assert_same((views[0], plain), (views[1], sharded))
