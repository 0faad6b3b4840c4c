"""Two feed-forward blocks on a GroqNode: inferences a second, by batch and chips."""

import numpy as np

import emu

TOKENS, WIDTH, HIDDEN, NODE = 128, 640, 2560, 8
OPTIONS = {"machine": "groqnode", "format": "f16"}

rng = np.random.default_rng(0)
weights = [rng.normal(size=x) / x[0] ** 0.5 for x in [(WIDTH, HIDDEN), (HIDDEN, WIDTH)] * 2]


@emu.kernel
def relu(x):
    return emu.maximum(x, 0)


def layer(matrix):
    def stage(device, x):
        product = device.matmul(x, device.array(matrix))
        return relu(product) if matrix.shape[1] == HIDDEN else product

    return stage


stages = list(map(layer, weights))
print(f"batch  chips  used  {'partition':28} latency  inferences/s on {NODE} chips")
for batch, counts in {1: (1, 2, 4), 8: (1, 2, 4), 128: (4,)}.items():
    for chips in counts:
        chain = emu.Chain(stages, (batch * TOKENS, WIDTH), chips=chips, **OPTIONS)
        for each in chain.partitions():
            rate = NODE // each.chips_used * batch / each.interval_seconds
            latency = emu.with_prefix(each.latency_seconds, "s")
            mark = "  <- chosen" * (each == chain.best())
            sizes = f"{batch:5}  {chips:5}  {each.chips_used:4}"
            print(f"{sizes}  {each!s:28} {latency:>7}  {rate:12,.0f}{mark}")

x = rng.normal(size=(TOKENS, WIDTH))
result = emu.Chain(stages, x.shape, chips=4, **OPTIONS).run(x)
for matrix in weights:
    x = np.maximum(x @ matrix, 0) if matrix.shape[1] == HIDDEN else x @ matrix
print(f"Error against f64: {np.linalg.norm(result - x) / np.linalg.norm(x):.1e}")
