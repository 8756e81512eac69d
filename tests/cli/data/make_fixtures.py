"""Writes the files in this folder: pip install numpy safetensors ml_dtypes, then run it here."""

import zipfile
from unittest import mock

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

samples = {"bool": np.array([True, False])}
for name in INTEGERS:
    samples[name] = np.array([np.iinfo(name).min, np.iinfo(name).max], name)
for name in ("float16", "float32", "float64"):
    samples[name] = np.array([0.1, -np.inf], name)
for name in ("complex64", "complex128"):
    samples[name] = np.array([0.1 + 2j, 3 - 4j], name)
for name, sample in samples.items():
    np.save(f"{name}.npy", sample)

matrix = np.arange(6, dtype="float32").reshape(2, 3)
for major in (1, 2, 3):
    with open(f"version{major}.npy", "wb") as file:
        np.lib.format.write_array(file, matrix, version=(major, 0))
np.save("fortran.npy", np.asfortranarray(np.arange(12, dtype="int16").reshape(2, 3, 2)))
np.save("big_endian_fortran.npy", np.asfortranarray(matrix.astype(">f8")))
np.save("big_endian_complex.npy", samples["complex64"].astype(">c8"))
np.save("big_endian_int16.npy", samples["int16"].astype(">i2"))
np.save("zero_d.npy", np.float64(2.5))
np.save("empty.npy", np.zeros((2, 0, 3), "float32"))

np.save("objects.npy", np.array([1, None]))
np.save("strings.npy", np.array(["a", "bc"]))
np.save("structured.npy", np.zeros(1, [("a", "f4"), ("b", "i4")]))
np.savez("archive.npz", x=matrix)

brain = np.array([0.1, -np.inf], ml_dtypes.bfloat16)
np.save("bfloat16.npy", brain)
np.save("raw_float8.npy", np.array([1, 2], ml_dtypes.float8_e4m3fn))

np.savez("empty.npz")
np.savez_compressed("compressed.npz", matrix)
np.savez_compressed(
    "several.npz",
    **samples,
    bfloat16=brain,
    objects=np.array([1, None]),
    zeros=np.zeros(1 << 20),  # Longer than any header, and deflated about as far as can be.
    **{"größe/a:0": np.asfortranarray(matrix.astype(">f4"))},
)
with mock.patch("zipfile.ZIP64_LIMIT", 0):  # The records of an archive past 4 GiB.
    np.savez_compressed("zip64.npz", first=samples["int8"], x=matrix)
with zipfile.ZipFile("bzip2.npz", "w", zipfile.ZIP_BZIP2) as archive:
    archive.writestr(zipfile.ZipInfo("x.npy"), b"", zipfile.ZIP_BZIP2)
with zipfile.ZipFile("checkpoint.pt", "w") as archive:
    archive.writestr(zipfile.ZipInfo("archive/data.pkl"), b"")

# Every 8-bit float, and the float32 that ml_dtypes makes of it.
every = np.arange(256, dtype="uint8")
float8 = {"e4m3": every.view(ml_dtypes.float8_e4m3fn), "e5m2": every.view(ml_dtypes.float8_e5m2)}
widened = {f"{name}_float32": values.astype("float32") for name, values in float8.items()}
save_file(float8 | widened, "float8.safetensors")

del samples["complex128"]
samples["bfloat16"] = brain
samples["float8"] = np.array([1, 2], ml_dtypes.float8_e4m3fn)
samples["dense/kernel:0"] = matrix
save_file(samples, "several.safetensors", metadata={"format": "np"})
save_file({"weight": matrix}, "one.safetensors")
