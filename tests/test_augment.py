from functools import partial

import numpy as np
import PIL
import pytest
import torch
from packaging.version import Version
from PIL import Image, ImageEnhance, ImageOps
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_images
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2.functional import adjust_hue

from dn2a import StandardAugment, StrongAugment
from dn2a.augment import geometry, photometric, views, views_for
from dn2a.methods import resolve_settings
from dn2a.settings import OPERATIONS

SIZE = 48
GREY = (128, 128, 128)


def pictures(count):
    """Photographs, with noise, a flat image and a two-level one among them."""
    random = np.random.default_rng(0)
    photos = load_sample_images().images
    crops = [random.integers(0, 256, (SIZE, SIZE, 3)), np.full((SIZE, SIZE, 3), 77)]
    crops.append(np.repeat(255 * (random.random((SIZE, SIZE, 1)) > 0.05), 3, axis=2))
    for index in range(count - 3):
        top, left = random.integers(0, 300, 2)
        crops.append(photos[index % 2][top : top + 2 * SIZE : 2, left : left + 2 * SIZE : 2])
    return torch.from_numpy(np.stack(crops).astype(np.uint8)).permute(0, 3, 1, 2).contiguous()


def to_pillow(image):
    return Image.fromarray(image.permute(1, 2, 0).numpy())


def with_pillow(image, name, u):
    """Table S-3, for a uniform number `u`."""
    signed, factor = 2 * u - 1, 0.05 + 0.9 * u

    def affine(*coefficients):
        return image.transform(image.size, Image.Transform.AFFINE, coefficients, fillcolor=GREY)

    return {
        "shear_x": lambda: affine(1, 0.3 * signed, 0, 0, 1, 0),
        "shear_y": lambda: affine(1, 0, 0, 0.3 * signed, 1, 0),
        "translate_x": lambda: affine(1, 0, 0.3 * signed * SIZE, 0, 1, 0),
        "translate_y": lambda: affine(1, 0, 0, 0, 1, 0.3 * signed * SIZE),
        "rotate": lambda: image.rotate(30 * signed, fillcolor=GREY),
        "autocontrast": lambda: ImageOps.autocontrast(image),
        "equalize": lambda: ImageOps.equalize(image),
        "solarize": lambda: ImageOps.solarize(image, 256 * u),
        "posterize": lambda: ImageOps.posterize(image, 4 + int(5 * u)),
        "contrast": lambda: ImageEnhance.Contrast(image).enhance(factor),
        "brightness": lambda: ImageEnhance.Brightness(image).enhance(factor),
        "color": lambda: ImageEnhance.Color(image).enhance(factor),
        "sharpness": lambda: ImageEnhance.Sharpness(image).enhance(factor),
        "identity": lambda: image,
    }[name]()


def errors_against_pillow(augment, images):
    choices = len(augment.operations)
    generator = torch.Generator().manual_seed(1)
    noise = torch.rand(len(images), choices + augment.count, generator=generator)
    errors = []
    for image, ours, row in zip(images, augment.distort(images.clone(), noise), noise, strict=True):
        expected = to_pillow(image)
        for index, u in zip(row[:choices].argsort(), row[choices:], strict=False):
            expected = with_pillow(expected, augment.operations[index], u.item())
        errors.append(np.abs(np.asarray(expected, int) - np.asarray(to_pillow(ours))))
    return np.stack(errors)


ROUNDING_PILLOW = pytest.mark.skipif(
    Version(PIL.__version__) < Version("13.1"), reason="the reference truncates before 13.1"
)


@ROUNDING_PILLOW
@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_matches_pillow(name):
    errors = errors_against_pillow(StrongAugment(SIZE, operations=[name]), pictures(40))
    if name.startswith(("shear", "rotate")):
        assert (errors > 0).mean() < 1e-3  # Pillow rounds coordinates to fixed point
    else:
        assert errors.max() <= 1
        assert errors.mean() < 0.02


@ROUNDING_PILLOW
def test_five_operations_match_pillow_applied_in_turn():
    errors = errors_against_pillow(StrongAugment(SIZE), pictures(200))
    assert (errors > 1).mean() < 0.005
    assert np.median(errors.mean(axis=(1, 2, 3))) < 0.01


KINDS = [StrongAugment, partial(StrongAugment, edge_share=0.5), StandardAugment]


@pytest.mark.parametrize("kind", KINDS)
def test_fixed_shape_path_equals_the_cpu_path(kind, monkeypatch):
    augment, images = kind(32), pictures(64)
    noise = torch.rand(64, augment.noise_size, generator=torch.Generator().manual_seed(0))
    expected = augment(images, noise)
    monkeypatch.setattr(views, "_is_eager_cpu", lambda images: False)
    assert (augment(images, noise) != expected).float().mean() < 1e-4


@pytest.mark.parametrize("kind", KINDS)
def test_a_view_depends_on_its_own_image_and_noise_only(kind):
    augment, images = kind(32), pictures(16)
    untouched = images.clone()
    noise = torch.rand(16, augment.noise_size, generator=torch.Generator().manual_seed(0))
    assert torch.equal(augment(images, noise)[5:9], augment(images[5:9], noise[5:9]))
    assert torch.equal(images, untouched)


@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (2, 3, 20, 300), (3, 3, 500, 400), (0, 3, 40, 40)])
@pytest.mark.parametrize("kind", [StrongAugment, StandardAugment])
def test_any_input_size_gives_square_uint8_views(kind, shape):
    result = kind(24)(torch.randint(0, 256, shape, dtype=torch.uint8))
    assert (result.shape, result.dtype) == ((shape[0], 3, 24, 24), torch.uint8)


def test_copies_of_one_image_get_different_views():
    torch.manual_seed(0)
    result = StrongAugment(32)(pictures(5)[4:].expand(32, -1, -1, -1))
    assert len(result.flatten(1).unique(dim=0)) == 32


@pytest.mark.parametrize("kind", ["strong", "standard"])
def test_skipping_color_keeps_the_hue(kind):
    skipped = "color,solarize,equalize,autocontrast,posterize,contrast"
    skipped += ",shear_x,shear_y,translate_x,translate_y,rotate"
    settings = resolve_settings("paper", {"views": kind, "skip_operations": skipped})
    stain = torch.tensor([160, 80, 120], dtype=torch.uint8).view(1, 3, 1, 1).expand(200, -1, 8, 8)
    torch.manual_seed(0)
    colours = views_for(settings, 0.1)(stain).float().mean(dim=(2, 3))
    assert colours[:, 0].std() > 10
    assert (colours - colours[:, :1] * torch.tensor([1, 0.5, 0.75])).abs().max() <= 1.5


def test_float_images_are_refused():
    with pytest.raises(ValueError, match="uint8"):
        StrongAugment(32)(torch.rand(2, 3, 32, 32))


def test_crop_matches_pillow_and_flips():
    image = pictures(5)[4:]
    expected = to_pillow(image[0]).resize((32, 32), Image.Resampling.BILINEAR, (12, 0, 36, 24))
    boxes = torch.tensor([[0.0, -0.5, 0.5, 0.5], [0.0, -0.5, -0.5, 0.5]])
    plain, flipped = geometry.resized_crop(image.repeat(2, 1, 1, 1), boxes, 32)
    assert np.abs(np.asarray(to_pillow(plain), int) - np.asarray(expected)).max() <= 1
    assert (plain.flip(2).int() - flipped).abs().max() <= 1


def test_crop_areas_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    boxes = geometry.crop_boxes(torch.rand(4000, geometry.CROP_NOISE), 0.2, 1.0, flip=True)
    image = torch.zeros(1, 1000, 1000)
    theirs = [RandomResizedCrop.get_params(image, (0.2, 1), (3 / 4, 4 / 3)) for _ in range(4000)]
    quantiles = [0.05, 0.25, 0.5, 0.75, 0.95]
    expected = np.quantile([height * width / 1e6 for _, _, height, width in theirs], quantiles)
    areas = (boxes[:, 2] * boxes[:, 3]).abs()
    assert np.quantile(areas, quantiles) == pytest.approx(expected, abs=0.02)
    assert (boxes[:, :2].abs() + boxes[:, 2:].abs()).max() <= 1 + 1e-6
    assert (boxes[:, 2] < 0).float().mean() == pytest.approx(0.5, abs=0.03)


def test_hue_matches_torchvision():
    images, turns = pictures(8), torch.linspace(-0.1, 0.1, 8)
    for image, ours, turn in zip(images, photometric.hue(images, turns), turns, strict=True):
        assert (ours - 255 * adjust_hue(image / 255, turn.item())).abs().max() < 0.51


def test_blur_matches_scipy():
    images, sigmas = pictures(5).float(), torch.linspace(0.1, 2, 5)
    for image, ours, sigma in zip(
        images, photometric.gaussian(images, sigmas, 6), sigmas, strict=True
    ):
        expected = gaussian_filter(
            image.numpy(), sigma.item(), mode="nearest", radius=6, axes=(1, 2)
        )
        np.testing.assert_allclose(ours, expected, atol=1e-2)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_batch_divided_among_threads_equals_its_images_one_by_one(mode):
    augment, images, threads = StrongAugment(224), pictures(24), torch.get_num_threads()
    noise = torch.rand(24, augment.noise_size, generator=torch.Generator().manual_seed(0))
    with mode():
        singly = torch.cat(
            [augment(*one) for one in zip(images.split(1), noise.split(1), strict=True)]
        )
        assert (augment(images, noise) != singly).float().mean() < 1e-4
    assert torch.get_num_threads() == threads
