"""`search`: an image's nearest images in each domain."""

from dn2a._util.results import Summary, columns_of
from dn2a.artifacts.encoders import EncoderName, open_encoder
from dn2a.classify.workspace import Workspace
from dn2a.data.reading import Data, Images, list_images, read_data
from dn2a.errors import DN2AError


def search(encoder: EncoderName, image: Images, data: Data, *, count: int = 5) -> Summary:
    """For each domain, the `count` images nearest by cosine: `path`, `label` and `similarity`."""
    if count < 1:
        raise DN2AError("--count must be at least 1")
    query, table, named = list_images(image), read_data(data), open_encoder(encoder)
    if len(query) > 1:
        raise DN2AError(f"search takes one image, not {len(query):,}")
    workspace = Workspace.open(table, named.encoder, sets_range=named.is_published)
    (wanted,), table = Workspace.open(query, workspace.encoder).features, workspace.table
    found = {
        domain: [
            {"path": table.paths[row], "label": table.labels[row], "similarity": float(similarity)}
            for similarity, row in zip(*nearest, strict=True)
        ]
        for domain, nearest in workspace.nearest_by_domain(wanted, count).items()
    }
    rows = ((domain, *match.values()) for domain, own in found.items() for match in own)
    return Summary(found).shown_as(columns_of(("domain", "path", "label", "similarity"), rows))
