// Choosing a host, and a folder or file on it.

const vscode = require("vscode");
const { pick } = require("./picker.js");
const { hostOf, isOurs, uriOf } = require("./uris.js");

const MAX_ITEMS = 500;

const isDirectory = ({ type, target_type }) => [type, target_type].includes("directory");

async function chooseHost(hosts) {
  const known = (await hosts.call("hosts", {})).hosts;
  const chosen = await pick({
    title: "Open on a host",
    placeholder: "A host from your ssh config, user@name, or host+docker.container",
    look(text) {
      const typed = text.trim();
      const names = known.filter(
        (name) => name !== typed && name.toLowerCase().includes(typed.toLowerCase()),
      );
      const labels = known.includes(typed) ? [typed, ...names] : [...names, typed];
      return { items: labels.filter(Boolean).map((label) => ({ label })) };
    },
  });
  return chosen?.label;
}

async function choosePath(hosts, host) {
  const listings = new Map();
  const list = async (path) => {
    if (!listings.has(path)) listings.set(path, await hosts.list(uriOf(host, "/"), { path }));
    return listings.get(path);
  };
  // Before the picker shows, since a prompt for a password would close it.
  const progress = { location: vscode.ProgressLocation.Window, title: `Connecting to ${host}` };
  const first = await vscode.window.withProgress(progress, () => list("."));
  const withSlash = (path) => path.replace(/\/?$/, "/");
  listings.set(withSlash(first.path), first);
  return pick({
    title: `Open on ${host}`,
    value: withSlash(first.path),
    async look(text) {
      const cut = text.lastIndexOf("/") + 1;
      const [{ path, entries }, typed] = [await list(text.slice(0, cut) || "~"), text.slice(cut)];
      const directory = withSlash(vscode.Uri.joinPath(uriOf(host, path), ".").path);
      const itemOf = (entry) =>
        isDirectory(entry)
          ? { label: `$(folder) ${entry.name}/`, goTo: `${directory}${entry.name}/` }
          : { label: `$(file) ${entry.name}`, path: directory + entry.name };
      const rank = (entry) => (entry.name === typed ? 0 : isDirectory(entry) ? 1 : 2);
      const matching = [...entries.values()]
        .filter(({ name }) => name.startsWith(typed))
        .sort((a, b) => rank(a) - rank(b));
      const here = [
        {
          label: "$(folder-opened) Open this folder",
          description: directory,
          path: directory,
          isFolder: true,
        },
        { label: "$(folder) ../", goTo: directory.replace(/[^/]+\/$/, "") },
      ];
      return {
        items: [...(typed ? [] : here), ...matching.slice(0, MAX_ITEMS).map(itemOf)],
        note: matching.length > MAX_ITEMS && "type more of the name to see the rest",
      };
    },
  });
}

async function open(hosts) {
  const host = await chooseHost(hosts);
  const chosen = host && (await choosePath(hosts, host));
  if (!chosen) return;
  const uri = uriOf(host, chosen.path.replace(/(.)\/$/, "$1"));
  await vscode.commands.executeCommand(chosen.isFolder ? "vscode.openFolder" : "vscode.open", uri);
}

/** The folder that a command is for: the one that was clicked, or else that of the active file. */
async function chooseFolder(clicked) {
  if (isOurs(clicked)) return clicked;
  const active = vscode.window.activeTextEditor?.document.uri;
  const folders = (vscode.workspace.workspaceFolders ?? []).filter(({ uri }) => isOurs(uri));
  if (isOurs(active)) {
    const own = vscode.workspace.getWorkspaceFolder(active);
    if (own || !folders.length) return own?.uri ?? vscode.Uri.joinPath(active, "..");
  }
  if (!folders.length) throw new Error("open a folder on a host first");
  if (folders.length === 1) return folders[0].uri;
  const items = folders.map(({ name, uri }) => ({ label: name, description: hostOf(uri), uri }));
  return (await vscode.window.showQuickPick(items))?.uri;
}

module.exports = { chooseFolder, open };
