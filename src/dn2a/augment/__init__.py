"""Views: batched, on the images' device, with parameters drawn per image."""

from dn2a.augment.standard import StandardAugment
from dn2a.augment.strong import StrongAugment
from dn2a.augment.views import Views
from dn2a.settings import OPERATIONS, PretrainSettings

__all__ = ["StandardAugment", "StrongAugment", "Views", "views_for"]


def views_for(settings: PretrainSettings, scale: float = 1.0) -> Views:
    """The augmentation that a run's settings ask for, at `scale` times the encoder's size."""
    size = max(round(scale * settings.image_size), 16)
    area, flip, skip = settings.min_crop_area, settings.flip, settings.skip_operations
    if settings.views == "crop":
        return Views(size, min_area=area, flip=flip)
    if settings.views == "standard":
        return StandardAugment(size, min_area=area, flip=flip, jitter=settings.jitter, skip=skip)
    operations = [name for name in OPERATIONS if name not in skip]
    return StrongAugment(
        size,
        min_area=area,
        flip=flip,
        operations=operations,
        count=settings.operations_per_view,
        edge_share=0 if settings.keeps_colour else settings.edge_share,
    )
