"""A publisher's many small files, whether or not they have been unpacked."""

import tarfile
import zipfile
from pathlib import Path, PurePosixPath


def read_files(folder: Path, pattern: str) -> dict[str, bytes]:
    """The content of each file whose name matches, in the folder or in its archives, by name without the suffix."""
    found = {path.stem: path.read_bytes() for path in folder.rglob(pattern)}
    for path in folder.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            names = map(PurePosixPath, archive.namelist())
            found |= {name.stem: archive.read(str(name)) for name in names if name.match(pattern)}
    for path in folder.glob("*.tar.gz"):
        with tarfile.open(path) as archive:
            for member in archive:
                if (name := PurePosixPath(member.name)).match(pattern) and (file := archive.extractfile(member)):
                    found[name.stem] = file.read()
    if not found:
        raise FileNotFoundError(f"{folder} holds no file named {pattern}")
    return dict(sorted(found.items()))
