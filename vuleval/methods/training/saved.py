"""The files of one stage of training: the finished weights, or else all that is needed to go on."""

import os
from pathlib import Path
from typing import Any

import torch

from vuleval.core.errors import VulevalError


class Saved:
    def __init__(self, folder: Path, stage: str) -> None:
        self.folder, self._stage = folder, stage
        self.finished = folder / f"{stage}.pt"
        self.resume = folder / f"{stage}.resume.pt"

    def of_epoch(self, epoch: int) -> Path:
        """Each best epoch has its own file, so the one that `resume` names is never overwritten."""
        return self.folder / f"{self._stage}.epoch-{epoch}.pt"

    def write(self, path: Path, value: object) -> None:
        partial = self.folder / "partial.pt"
        try:
            with partial.open("wb") as file:
                torch.save(value, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except (OSError, RuntimeError):
            raise VulevalError(f"cannot write {path}: check the space left on its disk, and run again.") from None
        finally:
            partial.unlink(missing_ok=True)

    def read(self, path: Path) -> Any:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        # The unpickler raises whatever the damaged bytes lead it to.
        except Exception:
            raise VulevalError(f"{path} is damaged. Delete {self.folder} to train again.") from None

    def drop_epochs(self, keep: int | None = None) -> None:
        for path in self.folder.glob(f"{self._stage}.epoch-*.pt"):
            if keep is None or path != self.of_epoch(keep):
                path.unlink()

    def finish(self, best_epoch: int) -> None:
        self.of_epoch(best_epoch).replace(self.finished)
        self.resume.unlink(missing_ok=True)
        self.drop_epochs()
