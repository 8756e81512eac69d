"""Writes the files in this folder: pip install numpy safetensors ml_dtypes, then run it here."""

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

del samples["complex128"]
samples["bfloat16"] = np.array([0.1, -np.inf], ml_dtypes.bfloat16)
samples["float8"] = np.array([1, 2], ml_dtypes.float8_e4m3fn)
samples["dense/kernel:0"] = matrix
save_file(samples, "several.safetensors", metadata={"format": "np"})
save_file({"weight": matrix}, "one.safetensors")
