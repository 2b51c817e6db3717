// The diff that opens when a save is refused, with the host's side in a read-only file system.

const vscode = require("vscode");
const { hostOf, keyOf, nameOf } = require("./uris.js");

const HOST_SIDE_SCHEME = "farhand-conflict";

class Conflicts {
  #open = new Map(); // for each file, its `uri` and the host's `bytes` and `version` in the diff
  #registration;

  constructor() {
    const refuse = () => Promise.reject(vscode.FileSystemError.NoPermissions());
    const hostSides = {
      stat: (uri) => ({
        type: vscode.FileType.File,
        ctime: 0,
        mtime: 0,
        size: this.#bytesAt(uri).length,
      }),
      readFile: (uri) => this.#bytesAt(uri),
      watch: () => new vscode.Disposable(() => {}),
      onDidChangeFile: new vscode.EventEmitter().event,
      readDirectory: refuse,
      createDirectory: refuse,
      writeFile: refuse,
      delete: refuse,
      rename: refuse,
    };
    const options = { isCaseSensitive: true, isReadonly: true };
    this.#registration = vscode.workspace.registerFileSystemProvider(
      HOST_SIDE_SCHEME,
      hostSides,
      options,
    );
  }

  dispose() {
    this.#registration.dispose();
  }

  at(uri) {
    return this.#open.get(keyOf(uri));
  }

  async show(conflict) {
    const { uri, version } = conflict;
    this.#open.set(keyOf(uri), conflict);
    this.#publish();
    const hostSide = uri.with({ scheme: HOST_SIDE_SCHEME, query: version });
    const title = `${nameOf(uri)}: on ${hostOf(uri)} ↔ yours`;
    const viewColumn = diffsOf(uri)[0]?.group.viewColumn ?? vscode.ViewColumn.Beside;
    // An automatic save comes in the middle of typing, so the keys must go on reaching their editor.
    const place = { viewColumn, preserveFocus: true };
    await vscode.commands.executeCommand("vscode.diff", hostSide, uri, title, place);
  }

  end(uri) {
    if (!this.#open.delete(keyOf(uri))) return;
    this.#publish();
    vscode.window.tabGroups.close(diffsOf(uri), true);
  }

  #bytesAt(uri) {
    if (this.at(uri)?.version !== uri.query) throw new Error("Save the file again to compare it.");
    return this.at(uri).bytes;
  }

  /** For the conditions of the menus in package.json. */
  #publish() {
    const uris = [...this.#open.values()].map(({ uri }) => uri.toString());
    vscode.commands.executeCommand("setContext", "farhand.conflicts", uris);
  }
}

function diffsOf(uri) {
  const isHostSide = (side) => side?.scheme === HOST_SIDE_SCHEME && keyOf(side) === keyOf(uri);
  const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
  return tabs.filter(({ input }) => isHostSide(Object(input).original));
}

module.exports = { Conflicts };
