// The conversation with the server: its state as it changes, and actions in the order given.

export const live = { images: null, state: null, isGone: false, unsaved: 0, saved: "", error: "" };

const listeners = [];
export const onChange = (listener) => listeners.push(listener);
export const changed = () => listeners.forEach((listener) => listener());
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function ask(path, options) {
  const response = await fetch(`api/${path}`, options);
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `the server answered ${response.status}`);
}

function take(state) {
  if (state.version >= (live.state?.version ?? 0)) live.state = state;
}

export async function follow() {
  for (;;) {
    const before = [live.state?.version, live.isGone].join();
    try {
      live.images ??= await ask("images");
      // A tab that is out of sight keeps none of the browser's few connections open.
      take(await ask(`state?after=${document.hidden ? 0 : (live.state?.version ?? 0)}`));
      live.isGone = false;
    } catch {
      live.isGone = true;
    }
    if (before !== [live.state?.version, live.isGone].join()) changed();
    if (live.isGone || document.hidden) await pause(1000);
    else if (!live.state.ready || live.state.fit?.running) await pause(100);
  }
}

let queue = Promise.resolve();

/** Resolves to the server's answer once the action is on disk, or to null if it is not. */
export function act(action) {
  live.unsaved += 1;
  live.error = "";
  const headers = { "Content-Type": "application/json" };
  const send = async () => {
    try {
      const state = await ask("act", { method: "POST", headers, body: JSON.stringify(action) });
      take(state);
      const said = { undo: state.redo.map((title) => `Undone: ${title}`), fit: [] }[action.kind];
      live.saved = (said ?? state.undo.map((title) => `Saved: ${title}`))[0] ?? "";
      return state;
    } catch (error) {
      live.error = error instanceof TypeError ? "the server did not answer" : error.message;
      live.saved = "";
      return null;
    } finally {
      live.unsaved -= 1;
      setTimeout(changed);
    }
  };
  queue = queue.then(send);
  changed();
  return queue;
}

addEventListener("beforeunload", (event) => live.unsaved && event.preventDefault());
