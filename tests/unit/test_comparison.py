"""The metric of `compare` and of reduced-precision builds."""

import numpy as np
import pytest

from trtsharp._common.comparison import ErrorLimits, compare_arrays

LIMITS = ErrorLimits(0.01)


def create_detections(count, class_count=1):
    """Return rows of four coordinates, then scores."""
    generator = np.random.default_rng(count)
    return np.hstack([generator.uniform(0, 640, (count, 4)), generator.uniform(0.3, 1, (count, class_count))])


def round_to_fp16(array):
    return array.astype(np.float16).astype(np.float32)


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose, lambda array: array.T[None]])
@pytest.mark.parametrize(("count", "class_count"), [(3, 1), (100, 1), (8400, 80)])
@pytest.mark.parametrize("factor", [0, 0.8])
def test_compare_arrays_with_wrong_scores_beside_large_boxes_fails(arrange, count, class_count, factor):
    expected = create_detections(count, class_count)
    actual = expected.copy()
    actual[:, 4:] *= factor
    assert compare_arrays(arrange(round_to_fp16(expected)), arrange(expected), LIMITS).problem is None
    assert "past the tolerance" in compare_arrays(arrange(actual), arrange(expected), LIMITS).problem


def test_compare_arrays_with_one_wrong_small_row_counts_that_row():
    expected = np.random.default_rng(0).uniform(1, 2, (100, 50))
    expected[37] /= 1000
    actual = expected.copy()
    actual[37] *= -1
    assert compare_arrays(actual, expected, LIMITS).problem.startswith("50 of 5,000 ")


def test_compare_arrays_with_scattered_mask_values_checks_the_other_values():
    generator = np.random.default_rng(0)
    expected = np.where(generator.random((32, 32)) < 0.5, -1e9, generator.standard_normal((32, 32)))
    assert compare_arrays(expected * 1.001, expected, LIMITS).problem is None
    assert compare_arrays(np.minimum(expected, 0), expected, LIMITS).problem is not None


@pytest.mark.parametrize("shape", [(1, 1000), (8, 1000), (32, 10), (2, 64, 384)])
@pytest.mark.parametrize("row_deviation", [0, 0.05, 1])
@pytest.mark.parametrize("activation", [np.asarray, lambda array: np.maximum(array, 0)])
def test_compare_arrays_with_uniform_noise_on_values_near_zero_passes(shape, row_deviation, activation):
    generator = np.random.default_rng(0)
    for _ in range(40):
        logits = generator.standard_normal(shape[-1]) + row_deviation * generator.standard_normal(shape)
        noisy_logits = logits + 0.001 * generator.standard_normal(shape)
        assert compare_arrays(activation(noisy_logits), activation(logits), LIMITS).problem is None


def test_compare_arrays_with_one_value_near_zero_beside_dead_columns_passes():
    expected = np.random.default_rng(0).standard_normal((64, 384))
    expected[:, :3] *= 1e-7
    expected[5, 100:102] = 2e-7, 6e-6
    actual = expected.copy()
    actual[:, 3:] += 1e-3
    assert compare_arrays(actual, expected, LIMITS).problem is None


def test_compare_arrays_with_fp16_probabilities_of_a_confident_classifier_passes():
    logits = np.random.default_rng(0).standard_normal((4, 1000))
    logits[:, 7] = 16

    def compute_softmax(array):
        return np.exp(array) / np.exp(array).sum(-1, keepdims=True)

    actual = round_to_fp16(compute_softmax(round_to_fp16(logits)))
    assert compare_arrays(actual, compute_softmax(logits), LIMITS).problem is None


@pytest.mark.parametrize(("wrong_count", "passes"), [(10, True), (11, False)])
def test_compare_arrays_with_mismatch_fraction_allows_that_many_integers(wrong_count, passes):
    expected, actual = np.zeros(1000, np.int64), (np.arange(1000) < wrong_count).astype(np.int64)
    assert (compare_arrays(actual, expected, ErrorLimits(0.01, mismatch_fraction=0.01)).problem is None) == passes
