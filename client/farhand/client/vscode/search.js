// Finding files and text, each by one call to the host. VS Code's own search cannot be given
// another engine through its stable API, so these are quick picks.

const vscode = require("vscode");
const { pick } = require("./picker.js");
const { hostOf, nameOf } = require("./uris.js");

const LIMIT = 300;
// With these first characters, VS Code's own picker lists commands, symbols, lines or help.
const BUILT_IN_MODES = /^[>@#:?]/;

const ignored = { icon: "exclude", name: "Include ignored files", on: false };
const regex = { icon: "regex", name: "Regular expression", on: false };
const matchCase = { icon: "case-sensitive", name: "Match case", on: false };
let lastSearch = "";

/** Each word may be any part of a name, and a slash stands between a directory and what is in it. */
function globFor(text) {
  const literal = (word) => word.replace(/[^\p{L}\p{N}*]/gu, "\\$&");
  const nameGlob = (name) => `*${name.split(/\s+/).map(literal).join("*")}*`.replace(/\*+/g, "*");
  const names = text
    .replace(/^\.?\//, "")
    .split("/")
    .map(nameGlob);
  return names.length > 1 ? `**/${names.join("/**/")}` : names[0];
}

/** What the answer lacks. */
function shortfall(result) {
  const notes = (result.left_out ?? []).map(({ count, reason }) => `${count} left out (${reason})`);
  if (result.truncated) notes.unshift("there are more; type more to narrow them");
  if (result.skipped_count) notes.push(`${result.skipped_count} could not be read`);
  if (result.hidden) notes.push(`${result.hidden} hidden by the policy`);
  return notes.join(", ");
}

const placeOf = (folder) => `${hostOf(folder)}:${nameOf(folder) || "/"}`;

async function findFile(hosts, folder) {
  const chosen = await pick({
    title: `Files in ${placeOf(folder)}`,
    placeholder: "Part of a file's name or path",
    toggles: [ignored],
    async look(text, signal) {
      if (BUILT_IN_MODES.test(text))
        return void vscode.commands.executeCommand("workbench.action.quickOpen", text);
      const params = { pattern: globFor(text.trim()), all: ignored.on, limit: LIMIT };
      const result = await hosts.callOn(folder, "find", params, { signal });
      const items = result.paths
        .filter((path) => !path.endsWith("/"))
        .map((path) => ({
          label: path.split("/").at(-1),
          description: path.replace(/\/?[^/]*$/, ""),
          path,
        }))
        .sort((a, b) => a.label.length - b.label.length); // the closest match first
      return { items, note: shortfall(result) };
    },
  });
  if (chosen)
    await vscode.commands.executeCommand("vscode.open", vscode.Uri.joinPath(folder, chosen.path));
}

async function searchText(hosts, folder) {
  const editor = vscode.window.activeTextEditor;
  const selected = editor?.selection.isSingleLine && editor.document.getText(editor.selection);
  const chosen = await pick({
    title: `Text in ${placeOf(folder)}`,
    placeholder: "Text to search for",
    value: selected || lastSearch,
    toggles: [matchCase, regex, ignored],
    async look(pattern, signal) {
      lastSearch = pattern;
      if (!pattern) return { items: [] };
      const params = {
        pattern,
        literal: !regex.on,
        ignore_case: !matchCase.on,
        all: ignored.on,
        limit: LIMIT,
      };
      const result = await hosts.callOn(folder, "grep", params, { signal });
      const items = result.matches.map(({ path, line, text }) => {
        // In a label, `$(name)` would be drawn as an icon.
        return {
          label: text.trim().replaceAll("$(", "\\$("),
          description: `${path}:${line}`,
          path,
          line,
        };
      });
      return {
        items,
        note: [`${items.length} found`, shortfall(result)].filter(Boolean).join(", "),
      };
    },
  });
  if (!chosen) return;
  const selection = new vscode.Range(chosen.line - 1, 0, chosen.line - 1, 0);
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.joinPath(folder, chosen.path), {
    selection,
  });
}

module.exports = { findFile, searchText };
