"""Writes the files beside this script with NumPy, the authority on its formats."""

import zipfile
from pathlib import Path

import numpy as np

here = Path(__file__).parent
counting = np.arange(24).reshape(2, 3, 4)
codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]

np.save(here / "counting.npy", counting.astype("<f4"))
np.savez(here / "objects.npz", ragged=np.array([[1], [2, 3]], dtype=object))
np.savez(
    here / "stored.npz",
    allow_pickle=False,
    **{"/layer/Conv:0": np.array(2.5, "f4"), "größe": np.zeros((0, 3), "i8")},
)
with zipfile.ZipFile(here / "layouts.npz", "w", zipfile.ZIP_DEFLATED) as archive:
    for code in codes:
        for version, endian, order in [(1, "<", "C"), (2, ">", "C"), (3, ">", "F")]:
            array = counting.astype(endian + code)
            with archive.open(f"{code}.{version}.npy", "w", force_zip64=True) as member:
                array = np.asfortranarray(array) if order == "F" else array
                np.lib.format.write_array(member, array, version=(version, 0))
