"""Files that NumPy writes are read by the command, and the other way round."""

import io
import json
import struct
import subprocess
import zipfile

import numpy as np
import pytest
from command import EXIT_INPUT, EXIT_USAGE, TVMLITE, assert_same, main_of, tvmlite

SAFETENSORS_CODES = {"bool": "BOOL", "float16": "F16", "float32": "F32", "float64": "F64"} | {
    f"{kind}{bits}": f"{kind[0].upper()}{bits}"
    for kind in ("int", "uint")
    for bits in (8, 16, 32, 64)
}
RANDOM = np.random.default_rng(0)
ARRAYS = {
    **{f"of_{name}": RANDOM.uniform(0, 100, (2, 3, 4)).astype(name) for name in SAFETENSORS_CODES},
    "of_bool": RANDOM.random((3, 5)) < 0.5,
    "scalar": np.array(-7, np.int64),
    "empty": np.zeros((2, 0, 3), np.float32),
    "large": RANDOM.random((70, 3, 50)),
}
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npy_with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + data


def npz(arrays, save=np.savez):
    stream = io.BytesIO()
    save(stream, **arrays)
    return stream.getvalue()


def zipped(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def safetensors_with_header(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def safetensors(arrays):
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        code = SAFETENSORS_CODES[array.dtype.name]
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    return safetensors_with_header(dict(sorted(header.items())), data)


def parse_safetensors(contents):
    (size,) = struct.unpack_from("<Q", contents)
    assert size % 8 == 0
    data = contents[8 + size :]
    return [
        (entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for entry in json.loads(contents[8 : 8 + size]).values()
    ]


def params(arrays):
    contents = struct.pack("<3Q", 0xF7E58D4F05049CB7, 0, len(arrays))
    contents += b"".join(struct.pack("<Q", len(name)) + name.encode() for name in arrays)
    contents += struct.pack("<Q", len(arrays))
    for array in arrays.values():
        code = {"i": 0, "u": 1, "b": 1, "f": 2, "c": 5}[array.dtype.kind]
        bits = 1 if array.dtype == bool else 8 * array.itemsize
        contents += struct.pack("<2Q3i2BH", 0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, code, bits, 1)
        contents += struct.pack(f"<{array.ndim + 1}q", *array.shape, array.nbytes) + array.tobytes()
    return contents


def each(change):
    return {name: change(array) for name, array in ARRAYS.items()}


def identity(arrays):
    return main_of("(" + "".join(f"%{name}, " for name in arrays) + ")", arrays)


@pytest.fixture
def convert(tmp_path):
    """Runs a program on a file's contents; gives the process and the output's path."""

    def run(contents, program, output="out.npz"):
        (tmp_path / "given").write_bytes(contents)
        path = tmp_path / output
        return tvmlite("run", "-", "-i", tmp_path / "given", "-o", path, stdin=program), path

    return run


def load(done, path):
    assert done.returncode == 0, done.stderr
    with np.load(path) as archive:
        return [archive[name] for name in archive.files]


WRITERS = {
    "stored": lambda: npz(ARRAYS),
    "deflated": lambda: npz(ARRAYS, np.savez_compressed),
    "fortran": lambda: npz(each(lambda a: a.copy(order="F"))),
    "big-endian": lambda: npz(each(lambda a: a.astype(a.dtype.newbyteorder(">")))),
    "both": lambda: npz(each(lambda a: a.astype(a.dtype.newbyteorder(">"), order="F"))),
    "version 2": lambda: zipped(each(lambda a: npy(a, (2, 0)))),
    "version 3": lambda: zipped(each(lambda a: npy(a, (3, 0)))),
    "packed on macOS": lambda: zipped({"__MACOSX/": b"", "__MACOSX/._x.npy": b"\0", **each(npy)}),
    "safetensors": lambda: safetensors(ARRAYS),
    "params": lambda: params(ARRAYS),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_dtype_is_read(convert, writer):
    results = load(*convert(WRITERS[writer](), identity(ARRAYS)))
    assert_same(results, list(ARRAYS.values()), rtol=0, atol=0)


def test_a_tensor_of_several_huge_pages_is_read(convert):
    arrays = {"first": np.arange(5, dtype=np.int32), "long": np.arange(1_900_001, dtype=np.int32)}
    results = load(*convert(safetensors(arrays), identity(arrays)))
    assert_same(results, list(arrays.values()), rtol=0, atol=0)


def test_zip64_records_are_read(convert, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        contents = npz({"y": -X, "x": X})
    assert b"PK\6\6" in contents
    assert_same(load(*convert(contents, identity({"x": X, "y": X}))), [X, -X])


def test_a_header_from_python_2_is_read(convert):
    header = '{"shape":(2L,3L),"fortran_order":False,"descr":"=f4"}'
    assert_same(load(*convert(npy_with_header(header, X.tobytes()), identity({"x": X}))), X)


@pytest.mark.parametrize("write", [npz, safetensors, params])
def test_bools_become_0_or_1(convert, write):
    inputs = {"x": np.array([0, 1, 2, 255], np.uint8).view(bool)}
    (result,) = load(*convert(write(inputs), identity(inputs)))
    assert result.view(np.uint8).tolist() == [0, 1, 1, 1]


def test_safetensors_are_written(convert):
    done, path = convert(npz(ARRAYS), identity(ARRAYS), "out.safetensors")
    assert done.returncode == 0, done.stderr
    assert parse_safetensors(path.read_bytes()) == [
        (SAFETENSORS_CODES[a.dtype.name], list(a.shape), a.tobytes()) for a in ARRAYS.values()
    ]


@pytest.mark.parametrize("name", ["scalar", "empty", "of_bool", "large"])
def test_npy_is_written(convert, name):
    done, path = convert(npy(ARRAYS[name]), identity({"x": ARRAYS[name]}), "out.npy")
    assert done.returncode == 0, done.stderr
    assert_same([np.load(path)], ARRAYS[name], rtol=0, atol=0)
    assert (path.stat().st_size - ARRAYS[name].nbytes) % 64 == 0


def test_bfloat16_widens_only_for_numpy(convert):
    halves = (X.view(np.uint32) >> 16).astype(np.uint16)
    program = "def @main(%x: Tensor[(2, 3), bfloat16]) { %x }"
    done, path = convert(npy(halves.view("V2")), program, "out.safetensors")
    assert done.returncode == 0, done.stderr
    assert parse_safetensors(path.read_bytes()) == [("BF16", [2, 3], halves.tobytes())]
    assert_same(load(*convert(path.read_bytes(), program)), X)


def test_no_results_make_an_empty_archive(convert):
    assert load(*convert(npz({}), "def @main() { () }")) == []


@pytest.mark.parametrize(("output", "mentions"), [("a.npy", "one tensor"), ("a.csv", ".npz")])
def test_an_unfit_output_name_is_wrong_usage(convert, output, mentions):
    done, path = convert(npy(X), main_of("(%x, %x)", {"x": X}), output)
    assert done.returncode == EXIT_USAGE
    assert mentions in done.stderr
    assert not path.exists()


def test_pipes_work_both_ways(tmp_path):
    (tmp_path / "p.tir").write_text(main_of("(%x, negative(%x))", {"x": X}))
    words = [TVMLITE, "run", tmp_path / "p.tir", "-i", "/dev/stdin", "-o", "/dev/stdout"]
    done = subprocess.run(words, input=npz({"x": X}), capture_output=True, timeout=120)
    assert_same(load(done, io.BytesIO(done.stdout)), [X, -X])


def npy_of_shape(shape):
    return npy_with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


def one_safetensor(dtype="F32", shape=(2, 3), offsets=(0, 24)):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    return safetensors_with_header({"x": entry}, X.tobytes())


def zip_bomb():
    """A few compressed bytes that the directory says are two gigabytes."""
    contents = bytearray(zipped({"x.npy": npy_of_shape((1 << 28,))}, zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", contents, contents.rindex(b"PK\1\2") + 24, 1 << 31)
    return bytes(contents)


DAMAGED = [
    ("is empty", b""),
    ("Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
    ("HTML", b"\n<!DOCTYPE html><title>404</title>"),
    ("pickle", b"\x80\x04\x95\x02\0\0\0\0\0\0\0}\x94."),
    ("gzip", b"\x1f\x8b\x08\0\0\0\0\0\0\3"),
    ("not a tensor file", b"1.0,2.0,3.0\n"),
    ("PyTorch", zipped({"archive/data.pkl": b"\x80\x02}."})),
    ("object array", npy(np.array([{}, 1]))),
    ("object array", npz({"x": np.array([{}, 1])})),
    ("strings of bytes", npy(np.array([b"a"]))),
    ("complex", npy(X.astype(np.complex64))),
    ("complex", params({"x": X.astype(np.complex64)})),
    ("dates", npy(np.array(["2020-01-01"], "datetime64[D]"))),
    ("structured", npy(np.zeros(2, "i4,f4"))),
    ("version 4.0", npy(X).replace(b"NUMPY\1", b"NUMPY\4")),
    ("lacks descr", npy_with_header("{'shape': ()}")),
    ("rank limit", npy(np.zeros((1,) * 17))),
    ("zero or more", npy_of_shape((-1, 3))),
    ("too large", npy_of_shape((10**30,))),
    ("expected 4000000000000 bytes", npy_of_shape((10**6, 10**6))),
    ("more than it declares", npy(X) + npy(X)),
    ("truncated", npy(X)[:-1]),
    ("truncated", npz({"x": X})[:-30]),
    ("truncated", safetensors({"x": X})[:-1]),
    ("truncated", params({"x": X})[:-1]),
    ("CRC", npz({"x": X}).replace(X.tobytes(), (X + 1).tobytes())),
    ("more than the file can hold", zip_bomb()),
    ("other than deflate", zipped({"x.npy": npy(X)}, zipfile.ZIP_BZIP2)),
    ("notes.txt in", zipped({"notes.txt": b"hello"})),
    ('two tensors called "x"', zipped({"x.npy": npy(X), "x": npy(X)})),
    ("F8_E4M3", one_safetensor(dtype="F8_E4M3")),
    ("valid dtype, shape", one_safetensor(shape=(-2, -3))),
    ("data_offsets are [0, 24]", one_safetensor(shape=(10**6, 10**6))),
    ("data_offsets are [4, 28]", one_safetensor(offsets=(4, 28))),
    ("the limit is", struct.pack("<Q", 1 << 62) + b"{}"),
    ("not valid JSON", struct.pack("<Q", 50000) + b'{"a":' * 10000),
]


@pytest.mark.parametrize(("mentions", "contents"), DAMAGED, ids=[case[0] for case in DAMAGED])
def test_a_bad_file_is_named_with_its_cause(convert, mentions, contents):
    done, path = convert(contents, identity({"x": X}))
    assert done.returncode == EXIT_INPUT, done.stderr
    message = done.stderr.replace(str(path.parent), "")
    assert "/given" in message
    assert mentions in message
    assert not path.exists()


def with_float8(arrays):
    return safetensors(arrays).replace(b'"I8"', b'"F8"')


UNSUPPORTED_FIRST = [
    ("object array", npz({"odd": np.array([{}, 1]), "x": X})),
    ("structured", npz({"odd": np.zeros(2, "i4,f4"), "x": X}, np.savez_compressed)),
    ("complex64", params({"odd": np.ones(5000, np.complex64), "x": X})),
    ("dtype F8", with_float8({"odd": np.ones(50001, np.int8), "x": X})),
]


@pytest.mark.parametrize(("cause", "contents"), UNSUPPORTED_FIRST, ids=range(4))
def test_an_unsupported_member_is_an_error_only_if_it_is_used(convert, cause, contents):
    done, path = convert(contents, identity({"x": X}))
    assert done.returncode == 0, done.stderr
    assert_same([np.load(path)["arr_0"]], X)
    done, _ = convert(contents, identity({"x": X, "odd": X}))
    assert done.returncode == EXIT_INPUT
    assert cause in done.stderr


@pytest.fixture
def run_shards(tmp_path):
    (tmp_path / "one.safetensors").write_bytes(with_float8({"x": X, "odd": np.int8([1])}))
    (tmp_path / "two.safetensors").write_bytes(safetensors({"x": -X, "y": X + 1}))

    def run(weight_map, output="out.npz"):
        index = tmp_path / "model.safetensors.index.json"
        index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2))
        program = identity({"x": X, "y": X})
        return tvmlite("run", "-", "-w", index, "-o", tmp_path / output, stdin=program)

    return run


def test_an_index_says_which_shard_has_each_tensor(run_shards, tmp_path):
    weight_map = {"y": "two.safetensors", "odd": "one.safetensors", "x": "one.safetensors"}
    done = run_shards(weight_map)
    assert done.returncode == 0, done.stderr
    assert_same(list(np.load(tmp_path / "out.npz").values()), [X, X + 1])
    done = run_shards(weight_map, output="two.safetensors")
    assert done.returncode == EXIT_USAGE
    assert "would overwrite" in done.stderr


@pytest.mark.parametrize(
    ("weight_map", "mentions"),
    [
        ({"y": "one.safetensors"}, "puts y in one.safetensors"),
        ({"x": "three.safetensors"}, "three.safetensors"),
        ({"x": "../one.safetensors"}, "a file beside it"),
        ({"x": 1}, "a file beside it"),
        ({"x": ".."}, "not a regular file"),
        ({"x": "model.safetensors.index.json"}, "holds JSON"),
        (None, "weight_map"),
    ],
)
def test_a_bad_index_is_refused(run_shards, weight_map, mentions):
    done = run_shards(weight_map)
    assert done.returncode == EXIT_INPUT
    assert mentions in done.stderr
