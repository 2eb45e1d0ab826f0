"""The model file: a zip of a JSON manifest, safetensors and XGBoost's own format. Reading it runs no code."""

import json
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from cts_core.errors import InputError
from cts_core.features.base import Column
from cts_core.parts import PARTS, Part
from cts_core.storage import replacing

FORMAT = 1
MOST_BYTES = 500_000_000


def write(path: Path, card: dict[str, Any], part: Part) -> None:
    arrays: dict[str, np.ndarray] = {}
    boosters: list[bytes] = []
    numbers: dict[int, int] = {}

    def encode(item: Any) -> Any:
        if isinstance(item, Part):
            if id(item) in numbers:  # Members of an ensemble often share a source model.
                return {"same": numbers[id(item)]}
            values = {each.name: encode(getattr(item, each.name)) for each in fields(item)}
            numbers[id(item)] = len(numbers)
            return {"part": type(item).__name__, "fields": values}
        if isinstance(item, np.ndarray):
            arrays[name := str(len(arrays))] = np.array(item, order="C")
            return {"array": name}
        if isinstance(item, bytes):
            boosters.append(item)
            return {"booster": len(boosters) - 1}
        if isinstance(item, Column):
            return {"column": list(item)}
        if isinstance(item, dict):
            return {"mapping": {key: encode(value) for key, value in item.items()}}
        if isinstance(item, tuple | list):
            return [encode(each) for each in item]
        return item.item() if isinstance(item, np.generic) else item

    manifest = json.dumps({"format": FORMAT, "card": card, "model": encode(part)}, ensure_ascii=False)
    entries = {"manifest.json": manifest.encode(), "arrays.safetensors": safetensors.numpy.save(arrays)}
    entries |= {f"booster{number}.ubj": raw for number, raw in enumerate(boosters)}
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read(path: Path) -> tuple[dict[str, Any], Any]:
    """The card and the model. Whatever else is wrong with the file is raised as it comes."""
    if not zipfile.is_zipfile(path):
        raise InputError(
            f"{path.name} is not a CTS model file, or it is cut short. Pickles are never opened, since they can "
            "run code. Ask for the .cts file that CTS exported."
        )
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
            raise InputError(f"{path.name} unpacks to more than {MOST_BYTES // 10**6} MB, the limit for a model file.")
        manifest = json.loads(archive.read("manifest.json"))
        if manifest["format"] > FORMAT:
            raise InputError(f"{path.name} was saved by a newer version of CTS. Upgrade CTS to open it.")
        arrays = safetensors.numpy.load(archive.read("arrays.safetensors"))
        boosters = {name: archive.read(name) for name in archive.namelist() if name.endswith(".ubj")}
    parts: list[Part] = []

    def decode(item: Any) -> Any:
        match item:
            case {"part": name, "fields": values}:
                if name not in PARTS:
                    raise InputError(f"{path.name} holds a kind of model that this version lacks. Upgrade CTS.")
                parts.append(PARTS[name](**{key: decode(value) for key, value in values.items()}))
                return parts[-1]
            case {"same": number}:
                return parts[number]
            case {"array": name}:
                return arrays[name]
            case {"booster": number}:
                return boosters[f"booster{number}.ubj"]
            case {"column": names}:
                return Column(*names)
            case {"mapping": values}:
                return {key: decode(value) for key, value in values.items()}
            case list():
                return tuple(map(decode, item))
        return item

    return manifest["card"], decode(manifest["model"])
