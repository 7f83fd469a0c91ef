"""`--classifier auto`: what it decides, and the model that tuning gives."""

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image, ImageDraw
from test_backbones import specialist
from test_classifiers import examples_of, world

import dn2a
from dn2a.augment.domain_shift import Invariances, domain_shifted
from dn2a.classify import auto, tuning
from dn2a.classify.invariances import find_invariances
from dn2a.classify.linear import centred, left_out_skill, skill
from dn2a.classify.propagate import Guesses
from dn2a.classify.tuning_images import choose_images, even_chances
from dn2a.features.embedder import Embedder
from dn2a.networks.encoder import Encoder


def fit_tuned(data, steps=8, size=64, encoder="test_vit", **options):
    """Tunes, and keeps the result, whatever the sources say."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto, "_FAIR", 2)
        patch.setattr(tuning, "_is_worse", lambda *_: False)
        settings = {"pretrained": False, "image_size": size, "tuning_steps": steps}
        return dn2a.fit(data, encoder=encoder, settings=settings, **options)


@pytest.fixture(scope="module")
def tuned(tree):
    return fit_tuned(tree, size=160, holdout="sand", label_fraction=0.5)


def test_a_tuned_model_is_self_contained_and_keeps_the_frozen_encoder(tree, tuned, tmp_path):
    tuned.save(tmp_path / "model")
    loaded = dn2a.load(tmp_path / "model")
    assert loaded.summary()[2].startswith("Tuned the encoder")
    assert loaded.predict(tree) == tuned.predict(tree)
    frozen = dn2a.embed("test_vit", tree, settings={"pretrained": False, "image_size": 160})
    first, second = np.split(loaded.embed(tree), 2, axis=1)
    np.testing.assert_array_equal(first, frozen.embeddings)
    assert not np.allclose(first, second, atol=0.01)
    assert dn2a.evaluate(loaded, tree, domain="ink")["also_in_training"] == 24
    assert "Where the encoder looks" in dn2a.report(loaded, tmp_path / "r.html").read_text("utf-8")

    dn2a.fit(tree, encoder=loaded, settings={"tuning_steps": 0}).save(
        tmp_path / "model", overwrite=True
    )
    assert not (tmp_path / "model/tuned.safetensors").exists()


def test_a_tuned_models_answer_needs_no_company_and_exports(tree, tuned, tmp_path, monkeypatch):
    monkeypatch.setenv("DN2A_CACHE_GB", "0")
    files = sorted(tree.glob("sand/*/0.png"))
    assert [tuned.predict(file)[0] for file in files] == tuned.predict(files)
    session = onnxruntime.InferenceSession(dn2a.export(tuned, tmp_path / "model.onnx"))
    (scores,) = session.run(None, {"images": np.stack([Image.open(file) for file in files])})
    np.testing.assert_allclose(scores, tuned.predict_proba(files), atol=0.05)


def test_the_seed_decides_and_held_out_images_do_not(own_tree, tuned):
    for file in own_tree.glob("sand/*/*"):
        Image.new("RGB", (9, 9), "red").save(file)
    for seed in (0, 1):
        again = fit_tuned(own_tree, size=160, holdout="sand", label_fraction=0.5, seed=seed)
        assert (again.encoder.files() == tuned.encoder.files()) == (seed == 0)


@pytest.mark.parametrize(
    "encoder", ["resnet_small", "test_convnext", "swin_tiny_patch4_window7_224"]
)
def test_other_kinds_of_encoder_are_tuned_too(tree, encoder, tmp_path):
    model = fit_tuned(tree, steps=2, size=32, encoder=encoder, label_fraction=0.2)
    model.save(tmp_path)
    assert dn2a.load(tmp_path).predict(tree / "ink/dots") == model.predict(tree / "ink/dots")
    own, changed = (e.backbone.state_dict() for e in (model.encoder, model.encoder.tuned))
    differing = [name for name in own if not own[name].equal(changed[name])]
    assert differing
    assert all(own[name].ndim == 1 and "running" not in name for name in differing)


def test_a_published_transformer_of_any_size_is_tuned_on_whole_patches(tree, tmp_path):
    specialist(tmp_path, dynamic_img_size=True, depth=1)
    model = fit_tuned(tree, steps=2, size=160, encoder=f"local-dir:{tmp_path}", label_fraction=0.2)
    assert model.encoder.tuned.spec.image_size == 128


def test_tuning_learns_what_the_frozen_encoder_misses(tree):
    options = {"holdout": "sand", "label_fraction": 0.25, "encoder": "resnet_small"}
    frozen, tuned = (fit_tuned(tree, steps, 32, **options) for steps in (0, 150))
    before, after = (dn2a.evaluate(m, tree, domain="sand")["accuracy"] for m in (frozen, tuned))
    assert after > before


def test_features_that_suffice_are_not_tuned(model):
    assert dn2a.load(model).summary()[2].endswith("its features tell the classes apart.")
    assert dn2a.load(model).encoder.tuned is None


@pytest.mark.parametrize(
    ("noise", "domains", "suffices"), [(0.12, 3, True), (0.5, 3, False), (0.12, 1, False)]
)
def test_only_clear_classes_in_several_domains_suffice(noise, domains, suffices):
    x, y, d = world(domains=domains, noise=noise)
    assert (
        auto.assess(examples_of(x, np.where(np.arange(1500) < 50, y, -1), d)).suffices == suffices
    )


@pytest.mark.parametrize(("frozen_skill", "worse"), [(0.95, True), (0.5, False)])
def test_tuning_that_contradicts_good_features_is_given_up(frozen_skill, worse):
    truth = np.arange(100) % 2
    steady = np.where(np.arange(100) < 15, 1 - truth, truth)
    frozen = auto.Assessment(Guesses(truth, np.ones(100), frozen_skill), suffices=False)
    assert tuning._is_worse(steady, steady, truth, frozen) == worse


def test_the_left_out_skill_is_that_of_real_refits():
    x, y, _ = world(60, noise=0.3)
    x, groups, right = centred(x), np.arange(60) // 3, np.zeros(60)
    for group in range(20):
        out = groups == group
        ridge = np.linalg.solve(
            x[~out].T @ x[~out] + 0.5 * np.eye(48), x[~out].T @ np.eye(5)[y[~out]]
        )
        right[out] = (x[out] @ ridge).argmax(axis=1) == y[out]
    assert 0 < left_out_skill(x, y, groups) == pytest.approx(skill(right, y))


def test_tuning_looks_at_a_bounded_number_of_images_from_every_class_and_domain():
    rows = np.arange(50_000)
    labels, domains = np.where(rows < 5000, 1 * (rows < 8), -1), 1 * (rows % 500 == 0)
    examples = examples_of(np.zeros((50_000, 1)), labels, domains, 2, groups=rows // 2)
    chosen, hidden = choose_images(examples, seed=0)
    assert (len(chosen), (labels[chosen] == 1).sum(), domains[chosen[1000:]].sum()) == (1512, 8, 90)
    assert not set(chosen[hidden] // 2) & set(chosen[:1000][~hidden[:1000]] // 2)
    chances = even_chances(labels >= 0, labels, domains)
    assert np.bincount(labels.clip(min=0), chances) == pytest.approx([1, 1])


def drawings(kind, count=40):
    """Arrows that point left or right; or blots anywhere, which differ in size or in colour."""
    random, pictures = np.random.default_rng(0), []
    for number in range(count):
        picture, label = Image.new("RGB", (64, 64), "white"), number % 2
        x, y = random.integers(*((29, 36) if kind == "arrows" else (14, 51)), 2).tolist()
        if kind == "arrows":
            ImageDraw.Draw(picture).regular_polygon((x, y, 26), 3, 90 + 180 * label, "black")
        else:
            colour = ("red", "green")[label] if kind == "colours" else "black"
            ImageDraw.Draw(picture).circle((x, y), 6 + 7 * label * (kind == "sizes"), colour)
        pictures.append(np.asarray(picture))
    return torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2), np.arange(count) % 2


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("arrows", (False, False, True)),
        ("sizes", (True, True, True)),
        ("colours", (True, True, False)),
    ],
)
def test_what_changes_the_class_is_found_out(kind, expected):
    images, labels = drawings(kind)
    encoder = Encoder.create("resnet_small", 64, pretrained=False, outlines=True)
    examples = examples_of(Embedder(encoder)(images), labels, np.arange(40) // 20, 2)
    assert find_invariances(encoder, images, examples) == expected


@pytest.mark.parametrize("free", [False, True])
def test_views_flip_and_recolour_only_where_that_is_harmless(free):
    images = torch.zeros(300, 3, 32, 32, dtype=torch.uint8)
    images[:, 0, :, :12] = 220
    torch.manual_seed(0)
    views = domain_shifted(images, 24, Invariances(free, False, free))
    left, right = (half.mean(dim=(2, 3)) for half in views.chunk(2, dim=3))
    assert (left[:, 0] < right[:, 0]).float().mean() == pytest.approx(0.5 * free, abs=0.1)
    assert ((left + right).argmax(dim=1) != 0).any() == free
