// The page put together: its views, its keys, and what it says about the server.

import { cardsOf, isUndecided } from "./cards.js";
import { classKeys, drawClasses, onChoice } from "./classes.js";
import { $, counted, draw, el, progressBar } from "./dom.js";
import { next, showNow } from "./next.js";
import { progress } from "./progress.js";
import { review } from "./review.js";
import { act, changed, follow, live, onChange } from "./server.js";

const VIEWS = { next, review, doubts: review, progress };
const all = (selector) => [...document.querySelectorAll(selector)];
const view = () => VIEWS[document.body.dataset.view];
const dismissed = new Set();

function banners({ state, isGone, error }) {
  const strangers = state?.strangers.count;
  const found = [
    isGone && { isGrave: true, text: "The server is gone. What the page showed as saved is in the file. Run dn2a label again, and open the address that it prints." },
    error && { isGrave: true, text: `Not done: ${error}.`, close: () => (live.error = "") },
    state?.problem && { isGrave: true, text: state.problem },
    state?.outside && { text: state.outside.text, id: state.outside.version },
    strangers && {
      text: `${live.images.file} names ${counted(strangers, "image")} that the data lacks, first in ${state.strangers.first}. Those rows stay, but fitting will refuse them.`,
      id: "strangers",
    },
  ];
  return found.filter((banner) => banner && !dismissed.has(banner.id));
}

function banner({ text, isGrave, id, close = id && (() => dismissed.add(id)) }) {
  const button = close && el("button", { onclick: () => [close(), changed()] }, "Close");
  return el("p", { className: isGrave ? "danger" : "" }, el("span", { className: "grow" }, text), button);
}

function drawPage() {
  const { state, isGone, unsaved } = live;
  const shown = banners(live);
  draw($("banners"), shown, () => shown.map(banner));
  for (const part of all("main, aside, header")) part.inert = isGone;
  if (!state) return;
  document.title = `${live.images.file} · dn2a label`;
  if (!state.ready) return draw($("loading-progress"), state.progress, () => progressBar(state.progress));
  const wanted = location.hash.slice(1);
  document.body.dataset.view = Object.hasOwn(VIEWS, wanted) ? wanted : "next";
  for (const tab of all("[data-opens]")) tab.ariaCurrent = tab.dataset.opens === document.body.dataset.view;
  $("doubt-count").textContent = state.counts.suspect || "";
  $("saved").textContent = unsaved ? "Saving…" : live.saved || `${counted(state.counts.labelled, "label")} in all`;
  for (const kind of ["undo", "redo"]) {
    Object.assign($(kind), { disabled: !state[kind].length && !unsaved, title: state[kind].join() });
  }
  drawClasses();
  view().draw();
}

function label(name, create = false) {
  const rows = view().rows();
  const action = { kind: "label", labels: { [name]: rows }, create };
  if (rows.length) view().decide(action);
  else if (create) act(action);
}

function onKey(event) {
  const { target, ctrlKey, metaKey, shiftKey } = event;
  let key = event.key.toLowerCase();
  if ($("zoom").open && key === "e") return $("zoom").close();
  // A dialog that has just closed keeps the focus for a moment.
  const takers = ["enter", " "].includes(key) ? "input, select, button, a" : "input, select";
  const isControls = target.matches(takers) && !target.closest("dialog");
  if (!view() || live.isGone || isControls || event.altKey || document.querySelector("dialog[open]")) return;
  if ((ctrlKey || metaKey) && !["z", "y", "a"].includes(key)) return;
  if (key === "z" && shiftKey) key = "y";
  const name = classKeys().get(key);
  const button = all("[data-key]").find((own) => own.offsetParent && own.dataset.key.split(" ").includes(key));
  if (view().key?.(event)) return event.preventDefault();
  if (!(name || button || key === "c")) return;
  event.preventDefault();
  if (event.repeat) return; // a key that is held would label images unseen
  if (name) label(name);
  else if (button) button.click();
  else $("class-box").focus();
}

for (const tab of all("[data-opens]")) {
  tab.onclick = () => {
    history.replaceState(null, "", `#${tab.dataset.opens}`);
    changed();
    $("progress").focus(); // if it is in sight, so that keys scroll it
  };
}
for (const button of all("[data-does]")) {
  const kind = button.dataset.does;
  button.onclick = () => {
    if (kind === "enlarge") view().enlarge();
    else if (view().rows().length) view().decide({ kind, rows: view().rows() });
  };
}
$("undo").onclick = async () => {
  const answer = await act({ kind: "undo" });
  const again = answer && cardsOf(answer.again).find(isUndecided);
  if (again && view() === next) showNow(again);
};
$("redo").onclick = () => act({ kind: "redo" });
$("keys").onclick = () => $("help").showModal();
// After a click, Enter is to accept a proposal, and not to press that button again.
addEventListener("click", ({ detail, target }) => detail && target.closest("button")?.blur());
addEventListener("keydown", (event) => event.defaultPrevented || onKey(event));
addEventListener("hashchange", changed);
onChoice(label);
onChange(drawPage);
follow();
