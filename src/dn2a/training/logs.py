"""An epoch's metrics as a line of text, and for TensorBoard."""

from importlib.util import find_spec
from pathlib import Path

from dn2a._util.notices import duration


def summary(line: dict[str, float], epochs: int, seconds: float) -> str:
    formats = {
        "loss": "loss {:.3f}",
        "simclr_loss": "(simclr {:.2f}",
        "cross_loss": "cross {:.2f}",
        "cycle_loss": "cycle {:.2f})",
        "graph_loss": "graph {:.2f}",
        "neighbor_share": "with neighbour {:.0%}",
        "neighbor_precision": "precision {:.0%}",
        "source_knn": "source kNN {:.1f}%",
        "views_per_second": "{:,.0f} views/s",
    }
    figures = "  ".join(text.format(line[name]) for name, text in formats.items() if name in line)
    left = duration(seconds * (epochs - line["epoch"]))
    return f"epoch {line['epoch']}/{epochs}  {figures}  {left} left"


class Board:
    """Writes to TensorBoard if the folder exists, starting over from the checkpoint's metrics."""

    def __init__(self, folder: Path | None, earlier: list[dict[str, float]]) -> None:
        self._writer = None
        if folder and folder.is_dir() and find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            for file in folder.glob("events.out.tfevents.*"):
                file.unlink()
            self._writer = SummaryWriter(folder, flush_secs=10)
        for line in earlier:
            self.add(line)

    def add(self, line: dict[str, float]) -> None:
        if self._writer:
            for name in line.keys() - {"epoch"}:
                self._writer.add_scalar(name, line[name], line["epoch"])

    def close(self) -> None:
        if self._writer:
            self._writer.close()
