// A grid of any length, with a cursor and a selection. Only the tiles in sight exist.

import { cardAt, enlarge, figure, showPicture, updated } from "./cards.js";
import { $ } from "./dom.js";
import { changed } from "./server.js";

const SMALLEST_TILE = 132;
const CAPTION = 42;
const [box, sheet] = [$("grid"), $("tiles")];
const tiles = new Map(); // by place in the list
let [columns, width, height, anchor] = [1, 1, 1, 0];
let pictureTimer;

export const grid = { list: { row: [] }, selected: new Set(), cursor: 0 };
const count = () => grid.list.row.length;

function tileAt(place, spare) {
  const card = cardAt(grid.list, place);
  const tile = updated(spare.get(card.row) ?? sheet.appendChild(figure(card, { later: true })), card);
  spare.delete(card.row);
  Object.assign(tile, { id: `tile-${place}`, role: "option" });
  Object.assign(tile.style, {
    left: `${(place % columns) * width}px`,
    top: `${Math.floor(place / columns) * height}px`,
    width: `${width}px`,
    height: `${height}px`,
  });
  tile.onclick = (event) => (event.shiftKey ? moveTo(place, true) : toggle(place));
  tile.ondblclick = () => enlarge(grid.list.row[place]);
  return tile;
}

/** In a fast scroll, pictures that would only fly past are not asked for. */
export function drawTiles(isFlying = false, spare = new Map()) {
  const first = Math.max(0, Math.floor(box.scrollTop / height) - 1) * columns;
  const end = Math.min(count(), (Math.ceil((box.scrollTop + box.clientHeight) / height) + 1) * columns);
  for (const [place, tile] of tiles) {
    if (place < first || place >= end) tiles.delete(place) && tile.remove();
  }
  for (let place = first; place < end; place++) {
    if (!tiles.has(place)) tiles.set(place, tileAt(place, spare));
    tiles.get(place).ariaSelected = grid.selected.has(place);
    tiles.get(place).classList.toggle("cursor", place === grid.cursor);
  }
  box.setAttribute("aria-activedescendant", `tile-${grid.cursor}`);
  clearTimeout(pictureTimer);
  if (isFlying) pictureTimer = setTimeout(() => tiles.forEach(showPicture), 80);
  else tiles.forEach(showPicture);
}

function layOut() {
  if (!box.clientWidth) {
    tiles.clear();
    return sheet.replaceChildren();
  }
  columns = Math.max(1, Math.floor(box.clientWidth / SMALLEST_TILE));
  width = Math.floor(box.clientWidth / columns);
  height = width + CAPTION;
  sheet.style.height = `${Math.ceil(count() / columns) * height}px`;
  const spare = new Map([...tiles.values()].map((tile) => [Number(tile.dataset.row), tile]));
  tiles.clear();
  drawTiles(false, spare);
  spare.forEach((tile) => tile.remove());
}

export function showList(list, fromTop) {
  grid.list = list;
  grid.selected.clear();
  grid.cursor = anchor = fromTop ? 0 : Math.max(0, Math.min(grid.cursor, count() - 1));
  box.hidden = !count();
  if (fromTop) box.scrollTop = 0;
  layOut();
}

function toggle(place) {
  if (!grid.selected.delete(place)) grid.selected.add(place);
  grid.cursor = anchor = place;
  changed();
}

function moveTo(wanted, selects) {
  const range = () => [Math.min(anchor, grid.cursor), Math.max(anchor, grid.cursor)];
  const mark = (how, [low, high]) => {
    for (let place = low; place <= high; place++) grid.selected[how](place);
  };
  if (selects) mark("delete", range());
  grid.cursor = Math.max(0, Math.min(wanted, count() - 1));
  if (selects) mark("add", range());
  else anchor = grid.cursor;
  const top = Math.floor(grid.cursor / columns) * height;
  box.scrollTop = Math.max(top + height - box.clientHeight, Math.min(box.scrollTop, top));
  changed();
}

/** Whether the key is one of the grid's. */
export function gridKey({ key, shiftKey }) {
  const page = columns * Math.max(1, Math.floor(box.clientHeight / height));
  const step = {
    ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns,
    PageUp: -page, PageDown: page, Home: -count(), End: count(),
  }[key];
  if (!count() || !(step || key === " " || key === "Escape")) return false;
  if (step) moveTo(grid.cursor + step, shiftKey);
  else if (key === " ") toggle(grid.cursor);
  else selectAll(false);
  box.focus();
  return true;
}

export function selectAll(isWanted) {
  grid.selected = new Set(isWanted ? grid.list.row.keys() : []);
  changed();
}

let lastTop = 0;
box.onscroll = () => {
  drawTiles(Math.abs(box.scrollTop - lastTop) > height / 2);
  lastTop = box.scrollTop;
};
new ResizeObserver(layOut).observe(box);
