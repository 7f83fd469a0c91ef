// The view that says when to stop: counts, the accuracy to expect, and the button that fits.

import { sum } from "./classes.js";
import { $, counted, draw, el, number, progressBar } from "./dom.js";
import { act, live } from "./server.js";

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function chart(points) {
  const most = points.at(-1).labels;
  const x = (labels) => 45 + (440 * labels) / most;
  const y = (percent) => 175 - 1.65 * percent;
  const having = (key) => points.filter((point) => key in point);
  const line = (key) => having(key).map((point) => `${x(point.labels)},${y(point[key])}`);
  const power = 10 ** Math.floor(Math.log10(most / 2));
  const step = [1, 2, 5].map((factor) => factor * power).find((size) => most / size < 7);
  const ticks = Array.from({ length: most / step + 1 }, (_, place) => place * step);
  return shape(
    "svg",
    { viewBox: "0 0 520 200", role: "img", "aria-label": "Accuracy by the number of labels" },
    shape("polygon", { points: [...line("high"), ...line("low").reverse()].join(" ") }),
    ...[0, 25, 50, 75, 100].flatMap((percent) => [
      shape("line", { x1: x(0), x2: x(most), y1: y(percent), y2: y(percent) }),
      shape("text", { x: 38, y: y(percent) + 4, "text-anchor": "end" }, `${percent}%`),
    ]),
    ...ticks.map((tick) =>
      shape("text", { x: x(tick), y: 194, "text-anchor": "middle" }, tick ? number(tick) : "0 labels"),
    ),
    ...["own", "accuracy"].map((key) =>
      shape(
        "g",
        { class: `series-${key}` },
        shape("polyline", { points: line(key).join(" ") }),
        ...having(key).map((point) => shape("circle", { cx: x(point.labels), cy: y(point[key]), r: 3 })),
      ),
    ),
  );
}

function forecast(known, isStale) {
  const points = (known?.points ?? []).filter((point) => "own" in point || "accuracy" in point);
  const last = known?.points.at(-1) ?? {};
  const percent = (key) => `${Math.round(last[key])}%`;
  const series = (key, mark) => el("b", { className: `series-${key}` }, `${mark} ${percent(key)}`);
  const slips = (known?.slips ?? []).map((text) => el("p", { className: "error" }, text));
  return [
    "accuracy" in last &&
      el("p", {}, series("accuracy", "━"), ` in a new domain (80% interval: ${percent("low")} to ${percent("high")}), before any tuning`),
    "own" in last && el("p", {}, series("own", "- -"), " of your labels are proposed rightly when left out"),
    last.reason && el("p", { className: "quiet" }, `No estimate for a new domain yet: ${last.reason}.`),
    points.length ? chart(points) : el("p", { className: "quiet" }, "Label ten images in Next, of two classes or more."),
    points.length > 0 && el("p", { className: "quiet" }, isStale ? "Updating…" : "Stop when the curve levels off. Labels from Review teach the model, but do not judge it."),
    ...slips,
  ];
}

function counts({ classes, labelled, proposed }) {
  const { domains } = live.images;
  const cell = (count) => el("td", { className: count ? "" : "zero" }, number(count));
  const row = (name, own, proposals) =>
    el("tr", {}, el("th", { title: name }, name), el("td", { className: "proposals" }, number(proposals)),
      cell(sum(own)), ...(domains.length > 1 ? own.map(cell) : []));
  const titles = ["Class", "Proposed", "Labelled", ...(domains.length > 1 ? domains : [])];
  return [
    el("tr", {}, ...titles.map((title) => el("th", { title }, title))),
    ...classes.map((name, place) => row(name, labelled[place], proposed[place])),
    row("All classes", domains.map((_, place) => sum(labelled.map((own) => own[place]))), sum(proposed)),
  ];
}

function fitStatus(fit, revision) {
  if (!fit) return [el("p", {}, "Makes a model from your labels, with its report and a prediction for each image. That can take minutes, and you can go on labelling.")];
  const link = (name, text) => el("a", { href: `result/${name}`, target: "_blank" }, text);
  return [
    ...(fit.summary ?? []).map((line) => el("p", {}, line)),
    fit.folder && el("p", {}, "Saved in ", el("code", {}, fit.folder)),
    el("p", {}, fit.report && link("report.html", "Open the report"), fit.predictions && link("predictions.csv", "Get the predictions")),
    ...(fit.running ? progressBar(fit.progress ?? { title: fit.stage }) : []),
    fit.error && el("p", { className: "error" }, `${fit.stage} failed: ${fit.error}`),
    !fit.running && fit.folder && fit.revision !== revision && el("p", { className: "quiet" }, "The labels have changed since."),
  ];
}

export const progress = {
  rows: () => [],
  draw() {
    const { state } = live;
    const isStale = state.forecast?.revision !== state.revision;
    const { labelled, skipped, none, unreadable } = state.counts;
    const total = labelled + skipped + none + unreadable + state.counts.open + state.counts.proposed;
    draw($("forecast"), [state.forecast, isStale], () => forecast(state.forecast, isStale));
    draw($("counts"), [state.classes, state.labelled, state.proposed], () => counts(state));
    draw($("fit-status"), [state.fit, state.revision], () => fitStatus(state.fit, state.revision));
    const rest = Object.entries({ skipped, "none of these": none, unreadable }).filter(([, count]) => count);
    $("totals").textContent = [
      `${number(labelled)} of ${counted(total, "image")}, in ${live.images.file}`,
      ...rest.map(([name, count]) => `${number(count)} ${name}`),
    ].join(" · ");
    $("fit").firstChild.textContent = state.adapts ? "Adapt and save a model" : "Fit and save a model";
    const used = state.labelled.filter(sum).length;
    $("fit").disabled = Boolean(state.fit?.running) || (used < 2 && !state.adapts);
  },
};

$("fit").onclick = () => act({ kind: "fit" });
