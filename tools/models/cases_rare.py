"""Models of the ops that the standard's own cases barely cover."""

import numpy as np
from onnx import numpy_helper

from random_net import Net, generator

ML = "ai.onnx.ml."
TESTS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


@generator
def fourier(n: Net) -> None:
    size, inverse, onesided = n.pick(2, 7, 34, 96, 400), n.number(0, 1), n.number(0, 1)
    parts = 1 + inverse if onesided else n.number(1, 2)
    length = n.maybe(lambda: n.ints(size + n.pick(0, 3, 6)))
    axis = n.pick(1, -3)
    x = n.data(2, size, 3, parts)
    n.show(n.op("DFT", x, length, n.ints(axis), inverse=inverse, onesided=onesided))
    window = n.maybe(lambda: n.weight(size))
    signal = n.data(2, 2 * size + 5, 1)
    n.show(n.op("STFT", signal, n.ints(n.pick(3, size)), window, n.ints(size), onesided=onesided))
    sizes = [n.ints(each) for each in [n.pick(5, 40), n.pick(64, 401), 16000]]
    n.show(n.op("MelWeightMatrix", *sizes, n.real(n.pick(0, 130)), n.real(n.pick(4000, 7600))))


@generator
def determinants_and_bits(n: Net) -> None:
    n.opset = 26
    size = n.number(1, 9)
    n.show(n.op("Det", n.input(np.round(n.floats(3, size, size) * 2))))
    halves = np.arange(0, 2**16, 7).astype(np.uint16).view(np.float16)
    halves = np.append(halves[~np.isnan(halves)], np.array([np.inf, -np.inf, -0.0], np.float16))
    n.show(n.op("BitCast", n.input(halves), to=n.pick(4, 5)))
    back = n.op("BitCast", n.input(halves.view(np.int16)), to=10)
    n.show(n.op("BitCast", n.op("Cast", back, to=1), to=12))


@generator
def regions(n: Net) -> None:
    n.opset = n.pick(10, 16)
    corners = n.random.uniform(-3, 12, (4, 2))
    boxes = np.hstack([corners, corners + n.random.uniform(0, 9, (4, 2))]).astype(np.float32)
    modes = [None, "output_half_pixel"] if n.opset > 10 else [None]
    y = n.op(
        "RoiAlign",
        *[n.data(2, 3, 7, 9), n.input(boxes), n.input(n.random.integers(0, 2, 4))],
        coordinate_transformation_mode=n.pick(*modes),
        mode=n.pick("avg", "max"),
        output_height=n.number(1, 3),
        output_width=n.number(1, 3),
        sampling_ratio=n.number(0, 2),
        spatial_scale=n.pick(1.0, 0.5),
    )
    n.show(y)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    n.show(n.op("MaxUnpool", *n.many(2, "MaxPool", n.data(2, 3, 4, 6), **window), **window))


@generator
def deformable_conv(n: Net) -> None:
    groups, sets, stride, dilation = n.numbers(1, 2, 4)
    rows, columns = (6 - dilation) // stride + 1, (8 - 2 * dilation) // stride + 1
    y = n.op(
        "DeformConv",
        *[n.data(2, 4, 6, 7), n.weight(6, 4 // groups, 2, 3)],
        n.input(n.floats(2, sets * 12, rows, columns) * 3),
        *[n.maybe(lambda: n.weight(6)), n.maybe(lambda: n.data(2, sets * 6, rows, columns))],
        group=groups,
        offset_group=sets,
        pads=[1, 0, 0, 2],
        strides=[stride] * 2,
        dilations=[dilation] * 2,
    )
    n.show(y)


def whole_features(n: Net) -> str:
    x = np.round(n.floats(12, 3) * 3)
    x[n.floats(12, 3) > 0.8] = np.nan
    return n.input(x)


@generator
def trees_by_ids(n: Net) -> None:
    """Full trees of seven nodes, of which the last four are leaves."""
    trees, targets = n.number(1, 4), n.number(1, 3)
    votes = [(t, leaf, j) for t in range(trees) for leaf in range(3, 7) for j in range(targets)]
    y = n.op(
        ML + "TreeEnsembleRegressor",
        whole_features(n),
        nodes_treeids=np.repeat(range(trees), 7).tolist(),
        nodes_nodeids=list(range(7)) * trees,
        nodes_featureids=n.numbers(0, 2, 7 * trees),
        nodes_modes=[n.pick(*TESTS) if i % 7 < 3 else "LEAF" for i in range(7 * trees)],
        nodes_values=[float(each) for each in n.numbers(-2, 2, 7 * trees)],
        nodes_truenodeids=[1, 3, 5, 0, 0, 0, 0] * trees,
        nodes_falsenodeids=[2, 4, 6, 0, 0, 0, 0] * trees,
        nodes_missing_value_tracks_true=n.numbers(0, 1, 7 * trees),
        target_treeids=[vote[0] for vote in votes],
        target_nodeids=[vote[1] for vote in votes],
        target_ids=[vote[2] for vote in votes],
        target_weights=n.floats(len(votes)).tolist(),
        base_values=n.pick(None, n.floats(targets).tolist()),
        n_targets=targets,
        aggregate_function=n.pick("SUM", "AVERAGE", "MIN", "MAX"),
        post_transform=n.pick("NONE", "SOFTMAX", "LOGISTIC") if targets > 1 else None,
    )
    n.show(y)


@generator
def trees_with_sets(n: Net) -> None:
    modes = n.numbers(0, 6, 6)
    sets = [[*n.random.permutation(7)[: n.number(1, 5)] - 3, np.nan] for m in modes if m == 6]
    members = np.array([each for members in sets for each in members], np.float32)
    y = n.op(
        ML + "TreeEnsemble",
        whole_features(n),
        tree_roots=[0, 3],
        nodes_featureids=n.numbers(0, 2, 6),
        nodes_modes=numpy_helper.from_array(np.array(modes, np.uint8)),
        nodes_splits=numpy_helper.from_array(np.round(n.floats(6) * 2)),
        nodes_truenodeids=[1, 0, 2, 4, 4, 6],
        nodes_falsenodeids=[2, 1, 3, 5, 5, 7],
        nodes_trueleafs=[0, 1, 1] * 2,
        nodes_falseleafs=[0, 1, 1] * 2,
        membership_values=numpy_helper.from_array(members) if sets else None,
        leaf_targetids=n.numbers(0, 1, 8),
        leaf_weights=numpy_helper.from_array(n.floats(8)),
        n_targets=2,
        aggregate_function=n.number(0, 3),
    )
    n.show(y)


@generator
def features(n: Net) -> None:
    fills = n.floats(n.pick(1, 3)).tolist()
    x = n.op(
        ML + "Imputer", whole_features(n), imputed_value_floats=fills, replaced_value_float=np.nan
    )
    n.show(x, n.op(ML + "Normalizer", x, norm=n.pick("MAX", "L1", "L2")))
    n.show(n.op(ML + "Scaler", x, offset=n.floats(3).tolist(), scale=n.floats(3).tolist()))
    n.show(n.op(ML + "Binarizer", x, threshold=1.0))
    n.show(n.op(ML + "ArrayFeatureExtractor", n.pick(x, n.data(3)), n.ints([2, 0])))
    weights = {"coefficients": n.floats(6).tolist(), "intercepts": n.floats(2).tolist()}
    n.show(n.op(ML + "LinearRegressor", x, targets=2, **weights))
    words = n.input(n.random.integers(0, 3, n.pick([9], [2, 3], [2, 11])))
    n.show(n.op(ML + "LabelEncoder", words, keys_int64s=[2, 0], values_floats=[0.5, 7.0]))
    mode = n.pick("TF", "IDF", "TFIDF")
    y = n.op(
        "TfIdfVectorizer",
        words,
        mode=mode,
        min_gram_length=n.number(1, 2),
        max_gram_length=n.number(2, 3),
        max_skip_count=n.number(0, 2),
        pool_int64s=[0, 2, 0, 1, 2, 2, 1, 0, 1],
        ngram_counts=[0, 2, 6],
        ngram_indexes=n.random.permutation(5).tolist(),
        weights=n.pick(None, n.floats(5).tolist()),
    )
    n.show(y)


@generator
def capped_attention(n: Net) -> None:
    n.opset = 23
    # ONNX Runtime caps the mask too, so the reference decides where there is one.
    mask = n.maybe(lambda: n.data(3, 5))
    inputs = [n.data(2, 4, 3, 6), n.data(2, 2, 5, 6), n.data(2, 2, 5, 7), mask]
    n.show(n.op("Attention", *inputs, softcap=0.5, is_causal=n.number(0, 1)))
