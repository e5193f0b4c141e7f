"""Reading BIOM tables."""

import io
import json
from typing import TYPE_CHECKING

from q2_taxoclass.io.files import FilePath, open_input

if TYPE_CHECKING:
    import biom


def read_samples(path: FilePath) -> "biom.Table":
    """Return the feature table in a BIOM file or a FeatureTable .qza."""
    with open_input(path, "FeatureTable[Frequency]", "FeatureTable[RelativeFrequency]") as file:
        if (table := parse_biom(file, path)) is None:
            raise ValueError(f"{path} is not a BIOM table. Convert it with `biom convert`, or give a DataFrame.")
        return table


def parse_biom(file: io.BufferedReader, path: FilePath) -> "biom.Table | None":
    """Return the table in a BIOM file of version 1 or 2, or None, having read nothing, if the file is not BIOM."""
    start = file.peek(4)
    if not start.startswith((b"\x89HDF", b"{")):
        return None
    import biom
    import h5py

    content = file.read()
    try:
        if start.startswith(b"{"):
            return biom.Table.from_json(json.loads(content))
        with h5py.File(io.BytesIO(content)) as hdf5:
            return biom.Table.from_hdf5(hdf5)
    except (OSError, KeyError, TypeError, ValueError, biom.exception.TableException) as error:
        raise ValueError(f"{path} is not a valid BIOM table ({error}). Copy or export it again.") from None
