"""How quickly the labelling page answers, measured in Chromium on generated embeddings.

python benchmarks/labelling.py 10000 100000
"""

import csv
import multiprocessing
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import embeddings, record
from PIL import Image
from playwright.sync_api import sync_playwright

CLASS_COUNTS = (20, 200)
TRIALS = 12
FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"]
# From the key press to the frame in which the page shows each thing, in milliseconds.
ONE_LABEL = """async () => {
  const { live } = await import("./server.js"), { grid } = await import("./grid.js");
  const frame = () => new Promise(requestAnimationFrame);
  const shown = () => document.querySelector("#stage figure")?.dataset.row;
  const inGrid = document.body.dataset.view === "review";
  const [row, revision, times, start] = [shown(), live.state.revision, {}, performance.now()];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  while (!times.proposals) {
    await frame();
    const advised = inGrid ? grid.list.advised : live.state.advised;
    if (!inGrid && shown() !== row) times.next_image ??= performance.now() - start;
    if (live.state.revision > revision) times.saved ??= performance.now() - start;
    if (advised > revision) times.proposals = performance.now() - start;
  }
  return times;
}"""
SCROLL = """async (pixels) => {
  const box = document.getElementById("grid"), gaps = [];
  let last = await new Promise(requestAnimationFrame);
  for (let frame = 0; frame < 180; frame++) {
    box.scrollTop += pixels;
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""


def serve(folder, count, addresses):
    """The real server and model; only the embeddings are made up."""
    from dn2a.classify.workspace import Workspace
    from dn2a.data.table import Row, Table
    from dn2a.labelling import assistant
    from dn2a.labelling.fit_button import FitButton
    from dn2a.labelling.server import serving
    from dn2a.labelling.session import Session
    from dn2a.networks.encoder import Encoder

    classes = int(folder.name)
    features, domains, _, truth = embeddings(count, classes)
    paths = [str(folder.parent / "images" / f"{row}.jpg") for row in range(count)]
    with (folder / "labels.csv").open("w") as file:
        given = ((paths[row], domains[row], f"class {truth[row]}") for row in range(5 * classes))
        csv.writer(file).writerows([("path", "domain", "label"), *given])
    table = Table.from_rows([Row(paths[n], str(domains[n]), number=n) for n in range(count)])
    session = Session(table, folder / "labels.csv")
    workspace = Workspace(table, None, features, Encoder.create("resnet18", pretrained=False))
    with serving(session, FitButton(session, table, folder / "model"), 0) as address:
        addresses.put(address)
        assistant.serve(session, assistant.Assistant(session, workspace))


def spread(values):
    return {"median": round(np.median(values)), "worst": round(max(values))}


def measure(page):
    figures, random = {}, np.random.default_rng(0)
    page.wait_for_selector("#accept", timeout=300_000)
    for view, key in (("next", "n"), ("grid", "r")):
        page.keyboard.press(key)
        trials = []
        for _ in range(TRIALS):
            # After a pause of a second, the server is also busy with the expected accuracy.
            page.wait_for_timeout(random.uniform(400, 1600))
            trials.append(page.evaluate(ONE_LABEL))
        figures[f"{view}_ms"] = {name: spread([own[name] for own in trials]) for name in trials[0]}
    for pixels in (20, 5000):
        gaps = page.evaluate(SCROLL, pixels)
        figures[f"frames_a_second_at_{pixels}_px"] = round(1000 / np.mean(gaps))
        figures[f"worst_frame_ms_at_{pixels}_px"] = round(max(gaps))
    return figures


def main(counts):
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        (images := Path(scratch, "images")).mkdir()
        noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
        Image.fromarray(noise).resize((256, 256)).save(Path(scratch, "one.jpg"))
        for row in range(max(counts)):
            (images / f"{row}.jpg").symlink_to(Path(scratch, "one.jpg"))
        flags = [f"--disable-{flag}" for flag in FLAGS]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for count in counts:
            for classes in CLASS_COUNTS:
                (folder := Path(scratch, str(classes))).mkdir(exist_ok=True)
                addresses = processes.Queue()
                server = processes.Process(target=serve, args=(folder, count, addresses))
                server.start()
                try:
                    with browser.new_page(viewport={"width": 1280, "height": 760}) as page:
                        page.goto(addresses.get(timeout=300))
                        record("labelling", f"{count} images, {classes} classes", measure(page))
                finally:
                    server.kill()
                    server.join()


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]])
