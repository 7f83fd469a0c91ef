"""`python engine_loop.py ENGINE MODEL GRAPH IMAGES OUT`: the plain network in another engine.

An image goes to each core, which both engines' guides advise for throughput.
"""

import csv
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import CORES
from PIL import Image
from safetensors.numpy import load_file

engine, (model, graph, images, out) = sys.argv[1], map(Path, sys.argv[2:])
spec = json.loads((model / "encoder.json").read_text())
if engine == "openvino":
    import openvino

    compiled = openvino.Core().compile_model(graph, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    own = threading.local()

    def run(pixels):
        own.request = getattr(own, "request", None) or compiled.create_infer_request()
        own.request.start_async(pixels)
        own.request.wait()
        return own.request.get_output_tensor().data.copy()
else:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)

    def run(pixels):
        return session.run(None, {"pixels": pixels})[0]


def features_of(path):
    image = Image.open(path).convert("RGB").resize((spec["image_size"],) * 2)
    pixels = (np.asarray(image) / 255 - spec["mean"]) / spec["std"]
    return run(np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


paths = sorted(images.rglob("*.jpg"))
with ThreadPoolExecutor(CORES) as pool:
    features = np.vstack(list(pool.map(features_of, paths)))
head = load_file(model / "classifier.safetensors")
logits = unit(unit(features) - head["centre"]) @ head["weight"].T + head["bias"]
classes = np.array(json.loads((model / "model.json").read_text())["classes"])
with out.open("w", newline="") as file:
    rows = zip(paths, classes[logits.argmax(axis=1)], strict=True)
    csv.writer(file).writerows([("path", "label"), *rows])
