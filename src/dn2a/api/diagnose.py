"""`diagnose`: the paper's diagnostics as numbers."""

from dn2a._util.results import Summary, columns_of
from dn2a.artifacts.encoders import EncoderName
from dn2a.data.reading import Data
from dn2a.errors import DN2AError
from dn2a.reporting.measurements import measure
from dn2a.reporting.sample import Sample


def diagnose(
    encoder: EncoderName, data: Data | None = None, *, images: int | None = None
) -> Summary:
    """Measure a run, a model or a timm encoder on source images.

    Args:
        data: by default the images that the run or model was trained on.
        images: how many to take ten views of, for connectivity. The default is 48 to 500,
            fewer for a larger encoder.
    """
    if images is not None and not 2 <= images <= 10_000:
        raise DN2AError("--images must be from 2 to 10,000")
    numbers, rows = measure(Sample(encoder, data), images), []
    for name, value in numbers.items():
        parts = value if isinstance(value, dict) else {"": value}
        rows += [(f"{name}.{part}".rstrip("."), figure) for part, figure in parts.items()]
    return Summary(numbers).shown_as(columns_of(("measure", "value"), rows))
