// Making elements. Names only ever become text nodes, so they are never read as markup.

export const $ = (id) => document.getElementById(id);
export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

const drawnFrom = new WeakMap();

/** Fill `parent` anew only if `inputs` changed, so that focus and clicks survive other news. */
export function draw(parent, inputs, children) {
  const key = JSON.stringify(inputs);
  if (drawnFrom.get(parent) === key) return;
  drawnFrom.set(parent, key);
  parent.replaceChildren(...children().filter(Boolean));
}

export function progressBar({ title, done, total }) {
  const text = total ? `${title}: ${number(done)} of ${number(total)}` : `${title}…`;
  const bar = el("progress", total ? { max: total, value: done, ariaLabel: title } : { ariaLabel: title });
  return [el("p", {}, text), bar];
}
