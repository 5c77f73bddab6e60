"""Models of ONNX Runtime's own ops, which optimised exports hold."""

import numpy as np

from random_net import Net, generator

MS = "com.microsoft."


def padding_mask(n: Net, batch: int, queries: int, keys: int) -> str:
    ends = n.random.integers(1, keys + 1, batch)
    flags = np.arange(keys) < ends[:, None]
    each = n.random.integers(0, 2, (batch, queries, keys))
    each[..., 0] = 1
    return n.maybe(lambda: n.input(n.pick(ends, flags, each).astype(np.int32)))


def tables(n: Net, pairs: int) -> list[str]:
    angles = n.floats(16, pairs) * 3
    return [n.const(np.cos(angles)), n.const(np.sin(angles))]


@generator
def fused_attention(n: Net) -> None:
    batch, queries, heads, size = n.number(1, 3), n.number(1, 5), n.number(1, 3), n.pick(4, 7)
    past = n.pick(0, 0, 3)
    widths = [heads * size] * 2 + [heads * (size if past else n.pick(size, 5))]
    mask = padding_mask(n, batch, queries, past + queries)
    causal = n.number(0, 1)
    if not causal and n.number(0, 4) == 0:
        starts = n.numbers(0, past + queries - 1, batch)
        mask = n.const([past + queries] * batch + starts, np.int32)
    bias = "" if past else n.maybe(lambda: n.data(n.pick(1, batch), heads, queries, queries))
    outputs = n.many(
        2 if past else 1,
        MS + "Attention",
        *[n.data(batch, queries, 6), n.weight(6, sum(widths)), n.weight(sum(widths)), mask],
        *[n.data(2, batch, heads, past, size) if past else "", bias],
        num_heads=heads,
        unidirectional=causal,
        qkv_hidden_sizes=widths if widths[2] != widths[0] else None,
        scale=n.pick(None, 0.7),
        mask_filter_value=n.pick(None, -3.0),
    )
    n.show(*outputs)


@generator
def multi_head_attention(n: Net) -> None:
    batch, queries, heads, size = n.number(1, 3), n.number(1, 5), n.number(1, 3), n.pick(4, 7)
    form = n.pick("self", "cross", "past", "cached")
    keys = queries if form in {"self", "past"} else n.number(1, 6)
    past = 3 if form == "past" else 0
    shape = [batch, heads, keys, size] if form == "cached" else [batch, keys, heads * size]
    outputs = n.many(
        3 if past else 1,
        MS + "MultiHeadAttention",
        *[n.data(batch, queries, heads * size), n.data(*shape), n.data(*shape)],
        n.maybe(lambda: n.weight(3 * heads * size)),
        padding_mask(n, batch, queries, past + keys),
        n.maybe(lambda: n.data(batch, n.pick(1, heads), queries, past + keys)),
        *[n.data(batch, heads, past, size) for _ in range(2 if past else 0)],
        num_heads=heads,
        unidirectional=n.number(0, 1),
        scale=n.pick(None, 0.7),
    )
    n.show(*outputs)


@generator
def group_query_attention(n: Net) -> None:
    groups, size = n.number(1, 2), n.pick(16, 32)
    heads = groups * n.number(1, 3)
    past, queries = n.pick(0, 4), n.number(1, 5)
    batch = 1 if past and queries > 1 else n.number(1, 3)
    total = past + queries
    # Examples differ in length when they decode.
    last = [total - 1, *n.numbers(1 if past else total - 1, total - 1, batch - 1)]
    widths = n.pick([heads, groups, groups], [heads + 2 * groups])
    given = [n.data(batch, queries, each * size) for each in widths] + [""] * (3 - len(widths))
    room = n.pick(past, total + 2)
    caches = [n.data(batch, groups, room, size) if room else "" for _ in range(2)]
    rotary = n.number(0, 1)
    outputs = n.many(
        3,
        MS + "GroupQueryAttention",
        *[*given, *caches, n.input(np.array(last, np.int32)), n.const(total, np.int32)],
        *(tables(n, n.pick(8, size // 2)) if rotary else ["", ""]),
        n.maybe(lambda: n.input(n.random.integers(0, 16, (batch, queries)))) if past else "",
        n.maybe(lambda: n.data(batch, n.pick(1, heads), queries, total)),
        n.pick("", "", n.weight(heads)),
        num_heads=heads,
        kv_num_heads=groups,
        do_rotary=rotary,
        rotary_interleaved=n.number(0, 1),
        local_window_size=n.pick(None, 1, 3),
        softcap=n.pick(None, None, 0.8),
        scale=n.pick(None, 0.7),
        smooth_softmax=n.pick(None, None, 1),
    )
    n.show(*outputs)


@generator
def rotary_embedding(n: Net) -> None:
    batch, length, heads, size = n.number(1, 3), n.number(1, 5), n.number(1, 3), 8
    turned = n.pick(None, 4, 8)
    x = n.data(*n.pick([batch, length, heads * size], [batch, heads, length, size]))
    positions = n.input(n.random.integers(0, 10, n.pick([1], [batch, length])))
    options = {"rotary_embedding_dim": turned, "num_heads": turned and heads}
    inputs = [x, positions, *tables(n, (turned or size) // 2)]
    n.show(n.op(MS + "RotaryEmbedding", *inputs, interleaved=n.number(0, 1), **options))


@generator
def fused_norms(n: Net) -> None:
    batch, length, size = n.number(1, 3), n.number(1, 5), n.pick(8, 19)
    x, epsilon = n.data(batch, length, size), n.pick(None, 0.1)
    skip = n.data(*n.pick([batch, length, size], [1, length, size], [length, size]))
    for kind, count in [("SkipLayerNormalization", 2), ("SkipSimplifiedLayerNormalization", 1)]:
        vectors = [n.weight(size), *(n.maybe(lambda: n.weight(size)) for _ in range(count))]
        outputs = n.many(4, MS + kind, x, skip, *vectors, epsilon=epsilon)
        n.omit(1, 2)
        n.show(outputs[0], outputs[3])
    n.show(n.op("SimplifiedLayerNormalization", x, n.weight(size), epsilon=epsilon or 1e-5))

    def ids(count: int) -> str:
        return n.input(n.random.integers(0, count, (batch, length), np.int32))

    segments = n.maybe(lambda: ids(2))
    mask = np.arange(length) < n.random.integers(0, length + 1, (batch, 1))
    outputs = n.many(
        3,
        MS + "EmbedLayerNormalization",
        *[ids(9), segments, n.weight(9, size), n.weight(7, size), segments and n.weight(2, size)],
        *[n.weight(size), n.weight(size), n.maybe(lambda: n.input(mask.astype(np.int32)))],
        n.maybe(lambda: ids(7)),
        epsilon=epsilon,
    )
    n.show(*outputs)


@generator
def fused_products(n: Net) -> None:
    x = n.data(3, 3, 3, 3)
    flags = {flag: n.number(0, 1) for flag in ["transA", "transB", "transBatchA", "transBatchB"]}
    n.show(n.op(MS + "FusedMatMul", x, n.data(3, 3, 3, 3), alpha=n.pick(None, -0.5), **flags))
    n.show(n.op(MS + "Gelu", x), n.op(MS + "QuickGelu", x, alpha=n.pick(None, 1.0)))
    n.show(n.op(MS + "BiasGelu", x, n.weight(3)))
    n.show(n.op(MS + "FastGelu", x, n.maybe(lambda: n.weight(3))))
    name, numbers = n.pick(
        ("Relu", []), ("Tanh", []), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.4])
    )
    options = dict(zip(["activation_alpha", "activation_beta"], numbers, strict=False))
    operands = [n.data(2, 3), n.weight(4, 3), n.weight(4)]
    n.show(n.op(MS + "FusedGemm", *operands, transB=1, activation=name, **options))
    name, numbers = n.pick((name, numbers), ("Clip", [-0.2, 0.6]), ("Sigmoid", []))
    operands = [x, n.weight(2, 3, 2, 2), n.weight(2), n.maybe(lambda: n.data(3, 2, 2, 2))]
    n.show(n.op(MS + "FusedConv", *operands, activation=name, activation_params=numbers or None))
