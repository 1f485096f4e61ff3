"""Find a pretrained model's files, in a folder or on huggingface.co."""

import hashlib
import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lookalike import LookalikeError


@dataclass(frozen=True)
class Source:
    """What one plugin takes from a model's repository."""

    kind: str
    name: str
    files: Sequence[str]
    """Besides config.json and the weights."""
    revisions: Mapping[str, str]
    """An index is of no use with other weights than its own, so a name must not follow upstream."""
    packages: Sequence[str] = ()
    """What runs the model."""

    @property
    def is_installed(self) -> bool:
        """Whether the packages are there. None is imported."""
        packages = "huggingface_hub", "safetensors", *self.packages
        return all(map(importlib.util.find_spec, packages))

    def revision(self, model: str) -> str | None:
        """Return the revision that NAME or NAME@REVISION asks for, if it is known."""
        name, _, revision = model.partition("@")
        return revision or self.revisions.get(name)

    def locate(self, model: str) -> Path:
        """Return the model's folder, downloading it only if it is not on this computer."""
        if not self.is_installed:
            raise LookalikeError(
                f"The {self.kind} {self.name!r} needs the extra `deep`. In lookalike's source"
                ' folder, run: pip install ".[deep]"'
            )
        files = ["config.json", *self.files, "*.safetensors"]
        folder, cause = Path(model), f"it needs {', '.join(files[:-1])} and a .safetensors file"
        for offline in (True, False):
            if not Path(model).is_dir():
                from huggingface_hub import snapshot_download

                try:
                    found = snapshot_download(
                        model.partition("@")[0],
                        revision=self.revision(model),
                        allow_patterns=files,
                        local_files_only=offline,
                    )
                except Exception as error:  # the hub's client and the network fail in many ways
                    cause = type(error).__name__
                    continue
                folder = Path(found)
            if all(any(folder.glob(pattern)) for pattern in files):
                return folder
        option = {"feature": "feature", "matcher": "add", "refiner": "refiners"}[self.kind]
        raise LookalikeError(
            f"Cannot get the model {model!r} ({cause}). Check its name and the connection to"
            " huggingface.co, or download it elsewhere and give"
            f" `{option}='{self.name}:model=FOLDER'`."
        )


def anchored(model: str) -> str:
    """Return a folder's whole path, as an index records it and may be opened from anywhere."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else model


def digest_of_weights(folder: Path) -> str:
    """Return text that changes with a model's weights."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return f"weights {digest.hexdigest()[:16]}"
