// One image with what is known of it, small or enlarged.

import { $, draw, el } from "./dom.js";
import { ask, live } from "./server.js";

const STATE_NAMES = { skipped: "skipped", none: "none of these", unreadable: "unreadable" };

/** One image of a list from the server, which has an array for each property. */
export function cardAt(list, place) {
  return {
    row: list.row[place],
    state: live.images.states[list.state[place]],
    label: list.classes[list.label[place]],
    proposed: list.classes[list.proposed[place]],
    percent: list.percent[place],
  };
}

export const cardsOf = (list) => list.row.map((_, place) => cardAt(list, place));
export const isUndecided = (card) => card.state === "open" || card.state === "proposed";

/** A long `text` is cut short, and `end` never. */
export const chip = (kind, text, end = "") =>
  el("span", { className: `chip ${kind}`, title: text + end }, el("span", { className: "name" }, text), end);

export function chips({ state, label, proposed, percent }) {
  return [
    label && chip("labelled", `✓ ${label}`),
    proposed && chip("proposed", proposed, label ? "?" : `? ${percent}%`),
    STATE_NAMES[state] && chip("", STATE_NAMES[state]),
  ].filter(Boolean);
}

const domainOf = (row) => live.images.domains[live.images.domain[row]];

export function fullName(row) {
  const [name, domain] = [live.images.names[row], domainOf(row)];
  return live.images.domains.length > 1 && !name.startsWith(domain) ? `${domain} · ${name}` : name;
}

function shortName(row) {
  const name = live.images.names[row].split(/[/\\]/).at(-1);
  return live.images.domains.length > 1 ? `${domainOf(row)} · ${name}` : name;
}

export function showPicture(figure) {
  const image = figure.querySelector("img:not([src])");
  if (image) image.src = image.dataset.source;
}

/** With `later`, the picture waits for `showPicture`. */
export function figure(card, { size = "small", later = false } = {}) {
  const instead = (text) => el("span", {}, text);
  const image = el("img", { alt: "", draggable: false, decoding: "async" });
  image.dataset.source = `picture/${size}/${card.row}`;
  image.onerror = () => image.replaceWith(instead(live.isGone ? "Not loaded" : "Cannot be read"));
  const made = el(
    "figure",
    { title: fullName(card.row) },
    el("div", { className: "frame" }, card.state === "unreadable" ? instead("Cannot be read") : image),
    el(
      "figcaption",
      {},
      el("span", { className: "chips" }),
      el("small", {}, size === "small" ? shortName(card.row) : fullName(card.row)),
    ),
  );
  made.dataset.row = card.row;
  if (!later) showPicture(made);
  return updated(made, card);
}

/** The same picture, which so is not painted again, with what is now known of it. */
export function updated(figure, card) {
  draw(figure.querySelector(".chips"), card, () => chips(card));
  return figure;
}

export function drawStrip(parent, cards) {
  const linked = (card) => Object.assign(figure(card), { onclick: () => enlarge(card.row) });
  draw(parent, cards.map(({ row }) => row), () => cards.map(linked));
  cards.forEach((card, place) => updated(parent.children[place], card));
}

export const alikeTitle = () =>
  live.images.domains.length > 1 ? "Alike in other domains" : "Alike in this domain";

export async function enlarge(row) {
  const found = await ask(`neighbours/${row}`).catch(() => null);
  if (!found) return;
  const [card, ...alike] = cardsOf(found);
  const problem = found.problem && ` (${found.problem})`;
  $("zoom-title").replaceChildren(fullName(row), " ", ...chips(card), problem);
  $("zoom-stage").replaceChildren(figure(card, { size: "large" }));
  $("zoom-alike-title").textContent = alike.length ? alikeTitle() : "";
  drawStrip($("zoom-alike"), alike);
  if (!$("zoom").open) $("zoom").showModal();
}
