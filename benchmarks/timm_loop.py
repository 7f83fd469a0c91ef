"""`python timm_loop.py MODEL IMAGES OUT`: a timm loop with a dn2a model's weights.

It runs in bfloat16 where the processor has that; elsewhere float32 is faster. On a CPU, small
batches are faster than large ones.
"""

import csv
import json
import os
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import load_file
from torch.nn.functional import normalize

model, images, out = map(Path, sys.argv[1:])
spec = json.loads((model / "encoder.json").read_text())
network = timm.create_model(**spec["timm"], checkpoint_path=model / "encoder.safetensors").eval()
transform = timm.data.create_transform(
    spec["image_size"], mean=spec["mean"], std=spec["std"], crop_pct=1.0, interpolation="bicubic"
)
dataset = timm.data.ImageDataset(str(images), transform=transform)
loader = torch.utils.data.DataLoader(dataset, 8, num_workers=len(os.sched_getaffinity(0)))
dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
network.to(dtype)
with torch.inference_mode():
    features = torch.cat([network(batch.to(dtype)) for batch, _ in loader]).float()

paths = dataset.filenames(absolute=True)
if out.suffix == ".npz":
    np.savez(out, paths=paths, embeddings=features.numpy())
else:
    head = load_file(model / "classifier.safetensors")
    logits = normalize(normalize(features) - head["centre"]) @ head["weight"].T + head["bias"]
    classes = json.loads((model / "model.json").read_text())["classes"]
    with out.open("w", newline="") as file:
        labels = [classes[index] for index in logits.argmax(dim=1)]
        csv.writer(file).writerows([("path", "label"), *zip(paths, labels, strict=True)])
