"""The benchmarks by the names that tables of measurements give them."""

from collections.abc import Callable, Mapping

from emu.targets.tensix.benchmarks.collectives import CollectiveBenchmark, all_reduce, all_to_all
from emu.targets.tensix.benchmarks.product import ProductBenchmark, attention_product
from emu.targets.tensix.benchmarks.traffic import TrafficBenchmark

Benchmark = TrafficBenchmark | ProductBenchmark | CollectiveBenchmark

PROBES: Mapping[str, Callable[[str, Mapping[str, str]], Benchmark]] = {
    "noc": TrafficBenchmark,
    "gemm-multicast": ProductBenchmark,
    "attention-product": attention_product,
    "all-reduce": all_reduce,
    "all-to-all": all_to_all,
}
