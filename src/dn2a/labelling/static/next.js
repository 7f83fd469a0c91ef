// The view of one image at a time, the most useful first.

import { alikeTitle, cardsOf, chips, drawStrip, enlarge, figure, isUndecided } from "./cards.js";
import { $, draw, el } from "./dom.js";
import { act, ask, changed, live } from "./server.js";

let current = null; // stays in view, whatever the model now prefers
let alike = [];
let askedFor = "";
const unsaved = new Set();

const upcoming = () =>
  cardsOf(live.state.picks).filter(({ row }) => row !== current?.row && !unsaved.has(row));

export function showNow(card) {
  [current, alike, askedFor] = [card, [], ""];
  changed();
}

async function refresh() {
  const key = [current.row, live.state.revision, live.state.advised].join();
  if (key === askedFor) return;
  askedFor = key;
  const found = await ask(`neighbours/${current.row}`).catch(() => null);
  if (!found || key !== askedFor) return;
  const [own, ...others] = cardsOf(found);
  [current, alike] = isUndecided(own) ? [own, others] : [null, []]; // decided in another tab
  changed();
}

function nothingLeft() {
  const { counts, picked_for, revision } = live.state;
  if (unsaved.size || picked_for !== revision) return "Choosing the next images…";
  return counts.open + counts.proposed
    ? "The images that are left are near-copies of ones that you have seen. They are in Review."
    : "No image is left to label. Check them in Doubts, or fit a model in Progress.";
}

function question() {
  if (current?.proposed) return chips(current);
  const hint = ["Name this image’s class: press C and type.", "Proposals start with the second class."];
  return [current && el("span", { className: "quiet" }, hint[Math.min(live.state.classes.length, 1)])];
}

/** The next image shows at once; this one comes back if it could not be saved. */
async function decide(action) {
  const card = current;
  unsaved.add(card.row);
  const answer = act(action);
  showNow(upcoming()[0] ?? null);
  const isSaved = await answer;
  unsaved.delete(card.row);
  if (!isSaved) showNow(card);
}

export const next = {
  rows: () => (current ? [current.row] : []),
  decide,
  enlarge: () => current && enlarge(current.row),
  draw() {
    current ??= upcoming()[0] ?? null;
    current = cardsOf(live.state.picks).find(({ row }) => row === current?.row) ?? current;
    draw($("stage"), current?.row ?? nothingLeft(), () => [
      current
        ? Object.assign(figure(current, { size: "large" }), { onclick: next.enlarge })
        : el("p", { className: "quiet" }, nothingLeft()),
    ]);
    draw($("question"), [current, live.state.classes.length], question);
    $("accept").hidden = !current?.proposed;
    $("answer").hidden = $("alike").closest(".strips").hidden = !current;
    $("alike-title").textContent = alikeTitle();
    drawStrip($("alike"), alike);
    const soon = upcoming().slice(0, 3);
    drawStrip($("upcoming"), soon);
    if (soon.length) new Image().src = `picture/large/${soon[0].row}`;
    if (current) refresh();
  },
};

$("accept").onclick = () => decide({ kind: "label", labels: { [current.proposed]: [current.row] } });
