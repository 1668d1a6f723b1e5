"""Replacing a user's file so that a crash leaves either the old one or the new one."""

import os
import secrets
import shutil
from pathlib import Path


def write_atomically(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Follows a symlink and keeps the file's mode. A `private` file is readable by its owner alone."""
    data = content.encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():
        # Renaming would put a file in the place of a device or a pipe, such as /dev/stdout.
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    mode = 0o600 if private else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if path.exists() and not private:
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
