// The list of classes: choosing, adding, renaming and merging.

import { chip } from "./cards.js";
import { $, draw, el, number } from "./dom.js";
import { act, changed, live } from "./server.js";

const box = $("class-box");
let marked = 0;
let choose; // labels the images in view

export const onChoice = (handler) => (choose = handler);
export const sum = (counts) => counts.reduce((total, count) => total + count, 0);
const folded = (name) => name.normalize().trim().toLowerCase();

/** The first ten classes have a key each. One that is named by a digit has that digit. */
export function classKeys() {
  const { classes } = live.state;
  const others = classes.filter((name) => !/^\d$/.test(name));
  return new Map([..."1234567890"].map((key) => [key, classes.includes(key) ? key : others.shift()]));
}

const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/** Those that came first have the keys; the rest are easier to find by name. */
export function listedClasses() {
  const { classes } = live.state;
  return [...classes.slice(0, 10), ...classes.slice(10).sort(byName)];
}

/** The classes that fit what is typed, the closest first, and last the offer of a new one. */
function choices() {
  const typed = folded(box.value);
  const distance = (name) => (folded(name) === typed ? -1 : folded(name).indexOf(typed));
  const found = listedClasses()
    .filter((name) => folded(name).includes(typed))
    .sort((one, other) => distance(one) - distance(other))
    .map((name) => ({ name, isNew: false }));
  const isNew = typed && !found.some(({ name }) => folded(name) === typed);
  return isNew ? [...found, { name: box.value.trim(), isNew }] : found;
}

function take({ name, isNew }) {
  leaveBox();
  choose(name, isNew);
}

function leaveBox() {
  [box.value, marked] = ["", 0];
  box.blur();
  changed();
}

function item({ name, isNew }, isMarked, key) {
  const button = el(
    "button",
    { className: "grow", title: name, onclick: () => take({ name, isNew }) },
    el("kbd", {}, key),
    el("span", { className: "name" }, isNew ? `New class “${name}”` : name),
    el("span", { className: "tally" }),
  );
  const title = `Rename or merge ${name}`;
  const edit = el("button", { className: "edit", title, ariaLabel: title, onclick: () => rename(name) }, "…");
  return el("li", { className: isMarked ? "marked" : "" }, button, !isNew && edit);
}

function drawTally(parent, name) {
  const place = live.state.classes.indexOf(name);
  const [labelled, proposed] = [sum(live.state.labelled[place] ?? []), live.state.proposed[place]];
  draw(parent, [labelled, proposed], () => [
    labelled > 0 && chip("labelled", number(labelled)),
    proposed > 0 && chip("proposed", number(proposed)),
  ]);
}

export function drawClasses() {
  const keys = new Map([...classKeys()].map(([key, name]) => [name, key]));
  const [shown, mark] = [choices(), document.activeElement === box ? marked : -1];
  draw($("classes"), [shown, mark, [...keys]], () =>
    shown.length
      ? shown.map((choice, place) => item(choice, place === mark, keys.get(choice.name)))
      : [el("p", { className: "quiet" }, "No classes yet. Type a name above, and press Enter.")],
  );
  $("classes").querySelectorAll(".tally").forEach((tally, place) => drawTally(tally, shown[place].name));
  $("classes").querySelector(".marked")?.scrollIntoView({ block: "nearest" });
}

function rename(name) {
  const { classes, labelled } = live.state;
  const [dialog, input] = [$("rename"), $("new-name")];
  leaveBox();
  $("rename-title").textContent = `Rename “${name}”`;
  $("class-names").replaceChildren(...classes.map((value) => el("option", { value })));
  $("do-remove").hidden = sum(labelled[classes.indexOf(name)]) > 0;
  input.value = name;
  input.oninput = () => {
    const merges = classes.some((other) => other !== name && folded(other) === folded(input.value));
    $("do-rename").textContent = merges ? "Merge" : "Rename";
  };
  input.oninput();
  dialog.onsubmit = ({ submitter }) => submitter.value && act({ kind: submitter.value, name, to: input.value });
  dialog.showModal();
  input.select();
}

box.oninput = box.onfocus = () => {
  marked = 0;
  drawClasses();
};
box.onkeydown = (event) => {
  const shown = choices();
  const [choice, step] = [shown[marked], { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (event.isComposing) return;
  if (step && choice) marked = (marked + step + shown.length) % shown.length;
  else if (event.key === "Enter" && choice) take(choice);
  else if (event.key === "F2" && choice && !choice.isNew) rename(choice.name);
  else if (event.key === "Escape") leaveBox();
  else return;
  event.preventDefault();
  drawClasses();
};
