import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from gaussmix.engines.base import Output, UnusableCell
from gaussmix.engines.cpu.engine import CpuEngine
from gaussmix.engines.cuda import cuda_engine, placement
from gaussmix.engines.cuda.engine import CudaEngine
from gaussmix.model.components.gaussian.families import Family
from gaussmix.model.tails import tail_limits
from tests.engines.test_plain import COINS, HEADS_AND_LOG_LIKELIHOOD, TOSSES
from tests.gpu.cases import (
    DEVICE,
    TOLERANCES,
    assert_same_statistics,
    case,
    engines,
    errors,
    needs_a_card,
)

# Between them these reach every kernel, with ragged edges in rows, columns and components.
SHAPES = [
    (1, 1, 1, "full"),
    (215, 2, 3, "full"),
    (130, 3, 5, "diag"),
    (40, 4, 70, "full"),
    (50, 7, 3, "full"),
    (1100, 10, 3, "full"),
    (140, 19, 5, "tied"),
    (70, 67, 2, "full"),
    (40, 131, 2, "full"),
    (150, 9, 11, "diag"),
    (60, 131, 2, "diag"),
]
FEW_SHAPES = [(200, 2, 3, "full"), (200, 9, 3, "full"), (200, 9, 3, "diag")]
DTYPES = [np.float32, np.float64]


def some_weights(n):
    return np.random.default_rng(0).integers(0, 4, n) + (np.arange(n) == 0) / 2


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_statistics_match_the_cpu(shape, dtype):
    assert_same_statistics(*case(*shape, dtype))


@pytest.mark.parametrize("spread", [1.0, 9.0])
def test_many_diagonal_components_whether_they_overlap_or_not(spread):
    X, mixture = case(100, 37, 50, "diag", np.float32, spread, offset=1e4)
    assert_same_statistics(X, mixture, some_weights(len(X)))


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize(("dtype", "blank"), [(np.float32, 0.0), (np.float64, 0.2)])
@pytest.mark.parametrize("shape", FEW_SHAPES, ids=str)
def test_weights_blanks_and_hard_assignments(shape, dtype, blank, hard):
    X, mixture = case(*shape, dtype, blank=blank)
    X[7] = np.nan if blank else X[7]
    assert_same_statistics(X, mixture, some_weights(len(X)), hard)


@pytest.mark.parametrize("where", [{"offset": 1e6}, {"spread": 1e5}], ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", FEW_SHAPES, ids=str)
def test_distance_from_the_origin_costs_no_digits(shape, dtype, where):
    X, mixture = case(*shape, dtype, offset=where.get("offset", 0.0))
    # Overlapping clusters far from the others: there a rounded mean would shift the shares.
    far = mixture._replace(means=mixture.means + where.get("spread", 0.0))
    X[::2] += where.get("spread", 0.0)
    assert_same_statistics(X, mixture.joined(mixture, far))


@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1e9, 1e30])
def test_float32_rows_in_any_units(unit):
    X, mixture = case(200, 9, 3, "full")
    units = np.where(np.arange(9) % 2, unit, 1.0)
    covariances = mixture.covariances * np.outer(units, units)
    scaled = mixture.of(mixture.weights, mixture.means * units, covariances)
    assert_same_statistics((X * units).astype(np.float32), scaled)


@pytest.mark.parametrize("shape", FEW_SHAPES, ids=str)
def test_a_dead_component_and_a_wild_row_without_weight_change_nothing(shape):
    X, mixture = case(*shape, np.float32)
    weights = np.ones(len(X))
    X[5], weights[5] = 1e9, 0.0
    assert_same_statistics(X, mixture.reweighted(np.array([0.0, 0.4, 0.6])), weights)


@pytest.mark.parametrize(("dtype", "blank"), [(np.float32, 0), (np.float64, 0), (np.float32, 0.2)])
@pytest.mark.parametrize("shape", FEW_SHAPES, ids=str)
def test_scores_match_the_cpu(shape, dtype, blank):
    X, mixture = case(*shape, dtype, blank=blank)
    limits = np.random.default_rng(0).uniform(1, 9, (shape[1] + 1, shape[2]))
    engine, reference = engines(X)
    tolerance = TOLERANCES[dtype]
    for output in Output:
        found = engine.evaluate(mixture, output, limits)
        assert found.device.type == DEVICE
        assert found.dtype == (torch.int64 if output == Output.LABELS else engine.rows.dtype)
        expected = reference.evaluate(mixture, output, limits)
        assert_allclose(found.cpu(), expected, rtol=tolerance, atol=tolerance)
    engine, reference = engines(X, some_weights(len(X)))
    assert_allclose(engine.log_likelihood(mixture), reference.log_likelihood(mixture), tolerance)


@pytest.mark.parametrize("shape", FEW_SHAPES, ids=str)
def test_the_bits_depend_on_neither_the_run_nor_where_the_rows_lie(shape, monkeypatch):
    X, mixture = case(*shape, np.float32)
    weights = some_weights(len(X))
    monkeypatch.setattr(placement, "BLOCK_BYTES", 4096)
    engine, reference = engines(X, weights)
    expected = engine.e_step(mixture)
    assert errors(expected, reference.e_step(mixture)).max() < 1e-5
    strided = torch.from_numpy(np.repeat(X, 2, axis=1)).to(DEVICE)[:, ::2]
    others = [engine, cuda_engine(strided, weights, None)]
    monkeypatch.setattr(placement, "free_bytes", lambda device: 0)  # so that host rows are streamed
    X.flags.writeable = False
    others += [cuda_engine(values, weights, None) for values in (X, np.asfortranarray(X))]
    for other in others:
        for mine, theirs in zip(other.e_step(mixture), expected, strict=True):
            assert_array_equal(mine, theirs)


def test_a_kind_of_component_without_kernels_takes_the_plain_pass():
    engine, _ = engines(TOSSES)
    for mine, expected in zip(engine.e_step(COINS), HEADS_AND_LOG_LIKELIHOOD, strict=True):
        assert_allclose(mine, expected)
    assert engine.evaluate(COINS, Output.LABELS).tolist() == [0, 1, 0]


@pytest.mark.parametrize("shape", FEW_SHAPES, ids=str)
def test_pytorchs_default_device_has_no_effect(shape):
    X, mixture = case(*shape, blank=0.1)
    engine, reference = engines(X, some_weights(len(X)))
    with torch.device("meta" if DEVICE == "cpu" else "cuda"):
        found = engine.e_step(mixture, hard=True), engine.evaluate(mixture, Output.COMPLETED)
    assert errors(found[0], reference.e_step(mixture, hard=True)).max() < 1e-10
    assert_allclose(found[1].cpu(), reference.evaluate(mixture, Output.COMPLETED), atol=1e-10)


def test_numpy_code_can_work_on_the_rows():
    X, _ = case(20, 3, 2, "full")
    engine, _ = engines(X, weights := some_weights(len(X)))
    assert_array_equal(engine.converted(np.negative), -X)
    assert engine.weighted_sum(lambda rows: rows[:, 0]) == pytest.approx(weights @ X[:, 0])


def test_mixtures_that_share_a_pass_get_their_own_statistics():
    X, mixture = case(200, 10, 3, "full")
    mixtures = [mixture, mixture.take([2, 0]), mixture.diagonal()]
    found, expected = (engine.e_step_of_each(mixtures) for engine in engines(X))
    assert max(errors(*pair).max() for pair in zip(found, expected, strict=True)) < 1e-10


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int32, torch.uint8])
def test_other_types_are_widened(dtype):
    X, mixture = case(100, 2, 3, "full", offset=20.0)
    tensor = torch.from_numpy(X).to(DEVICE, dtype)
    found = cuda_engine(tensor, None, None).e_step(mixture)
    assert errors(found, CpuEngine(tensor.double().cpu().numpy()).e_step(mixture)).max() < 1e-5


def test_extent_sample_and_remote_rows_match_the_cpu(monkeypatch):
    monkeypatch.setattr(placement, "BLOCK_BYTES", 8192)
    X, mixture = case(500, 3, 2, "full", blank=0.05)
    X[::20] *= 8
    kept = np.arange(len(X)) % 3 > 0
    engine, reference = (one.reweighted(kept * 1.0) for one in engines(X, some_weights(len(X))))
    limits = tail_limits(Family.named("full"), np.full(2, 1e3), 3, 1e-3)
    for ask in (
        lambda one: one.extent,
        lambda one: one.sample(50, np.random.default_rng(0)),
        lambda one: one.remote_rows(mixture, limits, 7),
    ):
        for mine, theirs in zip(ask(engine), ask(reference), strict=True):
            assert np.size(mine)
            assert_array_equal(mine, theirs)


@pytest.mark.parametrize(("dtype", "value"), [(np.float32, -np.inf), (np.float64, 1e200)])
def test_an_unusable_cell_is_located(dtype, value, monkeypatch):
    monkeypatch.setattr(placement, "BLOCK_BYTES", 8192)
    X, mixture = case(600, 7, 2, "full", dtype)
    X[412, 5] = value
    for action in (lambda e: e.extent, lambda e: e.evaluate(mixture, Output.LABELS)):
        with pytest.raises(UnusableCell) as raised:
            action(engines(X)[0])
        assert raised.value.args == (412, 5, value)


def test_large_samples_are_held_on_the_card_and_answer_in_numpy():
    X, mixture = case(1100, 120, 2, "diag")
    engine, reference = engines(X)
    assert isinstance(engine.holding(X[:50], np.ones(50)), CpuEngine)
    held = engine.holding(X, np.ones(len(X)))
    assert isinstance(held, CudaEngine)
    labels = held.evaluate(mixture, Output.LABELS)
    assert isinstance(labels, np.ndarray)
    assert_array_equal(labels, reference.evaluate(mixture, Output.LABELS))


@needs_a_card
@pytest.mark.parametrize("where", [{}, {"spread": 1}, {"spread": 14}, {"offset": 1e5}], ids=str)
@pytest.mark.parametrize(
    "shape", [(2, 8, "full"), (16, 32, "full"), (64, 16, "full"), (128, 256, "diag")], ids=str
)
def test_long_float32_sums_stay_accurate(shape, where):
    assert_same_statistics(*case(300_000, *shape, np.float32, **where))


@needs_a_card
@pytest.mark.parametrize("shape", [(2, 3, "full"), (16, 3, "full"), (16, 3, "diag")], ids=str)
def test_more_cells_than_32_bits_count_need_only_bounded_memory(shape):
    X, mixture = case(4096, *shape, np.float32)
    copies = 2**31 // X.size + 1
    if torch.cuda.mem_get_info()[0] < 1.5 * copies * X.nbytes:
        pytest.skip("needs 13 GB on the card")
    tensor = torch.from_numpy(X).cuda().repeat(copies, 1)
    tensor[-len(X) :] += 100
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    found = cuda_engine(tensor, None, None).e_step(mixture)
    assert torch.cuda.max_memory_allocated() - before < 2**31
    distinct = np.concatenate([X, X + 100]).astype(float)
    expected = CpuEngine(distinct, np.repeat([copies - 1.0, 1.0], len(X))).e_step(mixture)
    assert errors(found, expected).max() < 1e-5
