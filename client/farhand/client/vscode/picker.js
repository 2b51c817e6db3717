// A quick pick whose items come from the host, anew as the user types.

const { setTimeout: sleep } = require("node:timers/promises");
const vscode = require("vscode");

// Keys that follow each other more closely than this start no call of their own.
const TYPING_MILLISECONDS = 30;

/**
 * Resolves to the chosen item, or to undefined. `look(text, signal)` gives `{ items, note }`, or nothing
 * to close the picker. Choosing an item that has `goTo` types that text instead. Each of `toggles`,
 * `{ icon, name, on }`, is a button that flips its `on`.
 */
function pick({ title, placeholder = "", value = "", toggles = [], look }) {
  const picker = Object.assign(vscode.window.createQuickPick(), { title, placeholder, value });
  let [current, looking] = [new AbortController(), Promise.resolve()];
  let askedFor;

  async function fill(signal) {
    try {
      await sleep(TYPING_MILLISECONDS, undefined, { signal });
      const found = await look(picker.value, signal);
      if (signal.aborted) return;
      if (!found) return picker.hide();
      show(found.items, found.note);
    } catch (error) {
      if (!signal.aborted) show([{ label: `$(error) ${error.message}`, isProblem: true }]);
    }
  }

  function show(items, note) {
    picker.items = items.map((item) => ({ ...item, alwaysShow: true }));
    picker.title = [title, ...toggles.filter(({ on }) => on).map(({ name }) => name), note]
      .filter(Boolean)
      .join(" · ");
    picker.busy = false;
  }

  function refresh() {
    askedFor = picker.value;
    current.abort();
    current = new AbortController();
    picker.busy = true;
    looking = fill(current.signal);
  }

  picker.buttons = toggles.map(({ icon, name }) => ({
    iconPath: new vscode.ThemeIcon(icon),
    tooltip: name,
  }));
  picker.onDidTriggerButton(({ tooltip }) => {
    const toggle = toggles.find(({ name }) => name === tooltip);
    toggle.on = !toggle.on;
    refresh();
  });
  picker.onDidChangeValue((text) => text !== askedFor && refresh());
  return new Promise((resolve) => {
    picker.onDidAccept(async () => {
      // An Enter that comes before the answer is meant for what was typed, not for the old items.
      const isEarly = picker.busy;
      await looking;
      const item = /** @type {any} */ (isEarly ? picker.items[0] : picker.selectedItems[0]);
      if (!item || item.isProblem) return;
      if (item.goTo === undefined) {
        resolve(item);
        return picker.hide();
      }
      picker.value = item.goTo;
      refresh();
    });
    picker.onDidHide(() => {
      current.abort();
      picker.dispose();
      resolve(undefined);
    });
    picker.show();
    refresh();
  });
}

module.exports = { pick };
