"""The sweep's cases, each with its folder of ops/."""

from bench.sweep.cases import (
    elementwise,
    image,
    index,
    nn,
    qnn,
    reduce,
    signal,
    sort,
    sparse,
    transform,
    vision,
)

FOLDERS = [elementwise, reduce, sort, transform, index, nn, image, vision, signal, sparse, qnn]
CASES = [(x.__name__.rpartition(".")[2], case) for x in FOLDERS for case in x.cases()]
