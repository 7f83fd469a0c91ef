"""`report`: one self-contained HTML page on what was learned."""

from pathlib import Path

from dn2a._util.files import PathLike, new_file, write_bytes
from dn2a.artifacts.encoders import EncoderName
from dn2a.data.reading import Data
from dn2a.errors import unknown
from dn2a.reporting import page
from dn2a.reporting.measurements import measure
from dn2a.reporting.sample import Sample


def report(
    encoder: EncoderName,
    out: PathLike,
    *,
    data: Data | None = None,
    figures: PathLike | None = None,
    figure_format: str = "png",
    overwrite: bool = False,
) -> Path:
    """Write the report on a run (finished or not), a model or a timm encoder.

    Args:
        data: by default the images that the run or model was trained on.
        figures: a folder that also gets each chart, as `png` or `pdf`.
    """
    path = new_file(out, overwrite, ".html")
    if figure_format not in ("png", "pdf"):
        raise unknown("figure format", figure_format, ("png", "pdf"))
    sample = Sample(encoder, data)
    html, charts = page.build(sample, measure(sample))
    if figures is not None:
        suffix = f".{figure_format}"
        files = [
            new_file(Path(figures, chart.name + suffix), overwrite, suffix) for chart in charts
        ]
        for file, chart in zip(files, charts, strict=True):
            write_bytes(file, chart.for_paper(figure_format))
    write_bytes(path, html.encode(errors="backslashreplace"))
    return path
