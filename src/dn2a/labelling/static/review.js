// The views of many images: proposals and labels by a filter, and the doubtful labels.

import { cardAt, enlarge } from "./cards.js";
import { listedClasses } from "./classes.js";
import { $, counted, draw, el, number } from "./dom.js";
import { drawTiles, grid, gridKey, selectAll, showList } from "./grid.js";
import { act, ask, changed, live } from "./server.js";

const filter = $("filter");
let shown = { query: null, news: null };
let isAsking = false;

const isDoubts = () => document.body.dataset.view === "doubts";
const query = () => `${new URLSearchParams(isDoubts() ? { state: "suspect" } : new FormData(filter))}`;
const news = () => [live.state.revision, live.state.advised].join();

/** The selected tiles, or else the one under the cursor. */
function places() {
  if (shown.query !== query() || !grid.list.row.length) return [];
  return grid.selected.size ? [...grid.selected] : [grid.cursor];
}

// While images are selected the list stands still, so that what is confirmed is what was seen.
async function refresh() {
  const wanted = { query: query(), news: news() };
  const mayChange = () => wanted.query !== shown.query || !(grid.selected.size || live.unsaved);
  if (isAsking || !mayChange() || JSON.stringify(wanted) === JSON.stringify(shown)) return;
  isAsking = true;
  const list = await ask(`listing?${wanted.query}`).catch(() => null);
  isAsking = false;
  if (!list) return;
  if (mayChange()) {
    showList(list, wanted.query !== shown.query);
    shown = wanted;
  }
  changed();
}

function drawChoices(select, names, valueOf, any) {
  const before = select.value;
  draw(select, names, () => [any, ...names.map((name, place) => [name, valueOf(name, place)])]
    .map(([text, value]) => el("option", { value }, text)));
  if (select.value !== before && [...select.options].some(({ value }) => value === before)) {
    select.value = before;
  }
}

function decide(action) {
  grid.cursor = places().reduce((first, place) => Math.min(first, place));
  grid.selected.clear();
  return act({ ...action, reviewed: true });
}

function confirm() {
  const labels = Object.create(null);
  for (const { row, proposed } of places().map((place) => cardAt(grid.list, place))) {
    if (proposed) (labels[proposed] ??= []).push(row);
  }
  decide({ kind: "label", labels });
}

export const review = {
  rows: () => places().map((place) => grid.list.row[place]),
  decide,
  enlarge: () => places().length && enlarge(grid.list.row[grid.cursor]),
  key(event) {
    const [step, select] = [{ ",": -1, ".": 1 }[event.key], filter.elements.label];
    const isSearch = event.key.toLowerCase() === "f";
    if (isDoubts() || !(step || isSearch)) return gridKey(event);
    if (step) select.selectedIndex = (select.selectedIndex + step + select.length) % select.length;
    else filter.elements.name.select();
    changed();
    return true;
  },
  draw() {
    drawChoices(filter.elements.label, listedClasses(), (name) => name, ["All classes", ""]);
    drawChoices(filter.elements.domain, live.images.domains, (_, place) => place, ["All domains", -1]);
    const [total, selected] = [grid.list.row.length, grid.selected.size];
    $("selected").textContent = selected ? `${number(selected)} of ${number(total)} selected` : counted(total, "image");
    $("empty").hidden = total > 0;
    $("empty").textContent = isDoubts() ? "No label looks wrong." : "No image fits this filter.";
    $("confirm").disabled = !places().some((place) => grid.list.proposed[place] >= 0);
    $("confirm").firstChild.data = isDoubts() ? "Take the proposal " : "Confirm ";
    for (const button of $("review").querySelectorAll("[data-does], #all")) button.disabled = !total;
    drawTiles();
    refresh();
  },
};

filter.oninput = changed;
filter.onsubmit = (event) => event.preventDefault();
// After a choice with the mouse, keys are for the images again.
filter.onpointerdown = () => (filter.onchange = ({ target }) => target.blur());
filter.onkeydown = ({ key, target }) => {
  filter.onchange = null;
  if (key === "Escape" || (key === "Enter" && target.matches("input"))) setTimeout(() => target.blur());
};
$("confirm").onclick = confirm;
$("all").onclick = () => selectAll(grid.selected.size < grid.list.row.length);
