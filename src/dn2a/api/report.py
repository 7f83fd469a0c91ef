"""`report`: one self-contained HTML page on what was learned."""

from pathlib import Path

from dn2a._util.files import PathLike
from dn2a._util.outputs import Output, output_path
from dn2a.artifacts.encoders import EncoderName
from dn2a.artifacts.own_files import is_chart, is_report, sealed_report
from dn2a.data.reading import Data
from dn2a.errors import unknown
from dn2a.reporting import page
from dn2a.reporting.measurements import measure
from dn2a.reporting.sample import Sample
from dn2a.reporting.sheets import marked_chart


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
    output = Output(output_path(out, ".html"), is_report, overwrite)
    if figure_format not in ("png", "pdf"):
        raise unknown("figure format", figure_format, ("png", "pdf"))
    sample = Sample(encoder, data)
    html, charts = page.build(sample, measure(sample))
    if figures is not None:
        paths = (Path(figures, f"{chart.name}.{figure_format}") for chart in charts)
        files = [Output(path, is_chart, overwrite, sample.everything.images) for path in paths]
        for file, chart in zip(files, charts, strict=True):
            content = chart.for_paper(figure_format)
            file.write(marked_chart(content) if figure_format == "png" else content)
    output.write(sealed_report(html.encode(errors="backslashreplace")))
    return output.path
