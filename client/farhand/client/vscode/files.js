// The file system that VS Code sees at farhand://.

const vscode = require("vscode");
const { openTabs } = require("./bases.js");
const { isLostContact, requireFits } = require("./hosts.js");
const { offer, plain, warn } = require("./messages.js");
const { hostOf, isOurs, keyOf, nameOf } = require("./uris.js");

const { FileSystemError, FileType } = vscode;
const TYPES = { file: FileType.File, directory: FileType.Directory };
const ERRORS = {
  not_found: FileSystemError.FileNotFound,
  exists: FileSystemError.FileExists,
  permission_denied: FileSystemError.NoPermissions,
  denied: FileSystemError.NoPermissions,
  unreachable: FileSystemError.Unavailable,
};
const STAT_AFTER_WRITE_MILLISECONDS = 1000;
const DELETE_BEFORE_MOVE_MILLISECONDS = 5000;
// Removing the source after a copy would lose whatever was written to it meanwhile.
const NO_MOVE_BETWEEN_HOSTS = "A file cannot be moved to another host; copy it";

const typeOf = ({ type, target_type }) =>
  type === "symlink"
    ? FileType.SymbolicLink | (TYPES[target_type] ?? 0)
    : (TYPES[type] ?? FileType.Unknown);

/** Runs `action`, and gives its failure the form that VS Code understands. */
async function translated(action) {
  try {
    return await action();
  } catch (error) {
    const message = plain(error.message);
    throw ERRORS[error.code]?.(message) ?? new FileSystemError(message);
  }
}

class Files {
  #hosts;
  #bases;
  #saving;
  #changes;
  #times = new Map(); // for each file, the `mtime` last given to VS Code and whether it is `outdated`
  #justWritten = new Map(); // their sizes
  // VS Code takes any failure of a stat to mean that nothing is there, and may then create the file.
  #seemedMissing = new Set();
  #targetsOfRefusedMoves = new Set();
  #explorerMissedSomething = false;
  #unlistable = new Set(); // directories that the user has been told of

  constructor(hosts, bases, saving, changes) {
    this.#hosts = hosts;
    this.#bases = bases;
    this.#saving = saving;
    this.#changes = changes;
    this.onDidChangeFile = (listener) =>
      changes.onDidChange((events) => {
        for (const { uri } of events) {
          this.#outdate(uri);
          this.#justWritten.delete(keyOf(uri));
        }
        listener(events);
      });
  }

  /** For when a host is back. The explorer does not ask again for what it could not get. */
  async catchUp() {
    if (!this.#explorerMissedSomething) return;
    this.#explorerMissedSomething = false;
    await vscode.commands.executeCommand("workbench.files.action.refreshFilesExplorer");
  }

  /** VS Code deletes what a move would replace before it asks for the move. */
  willRename({ oldUri, newUri }) {
    if (!isOurs(oldUri) || !isOurs(newUri)) return;
    if (oldUri.authority === newUri.authority) return this.#bases.willMove(oldUri, newUri);
    const key = keyOf(newUri);
    this.#targetsOfRefusedMoves.add(key);
    setTimeout(() => this.#targetsOfRefusedMoves.delete(key), DELETE_BEFORE_MOVE_MILLISECONDS);
  }

  watch(uri) {
    return this.#changes.request(uri);
  }

  async stat(uri) {
    const [key, entry] = [keyOf(uri), this.#changes.entryOf(uri)];
    // Before a save, VS Code guesses at a conflict from the time and size. The write itself knows.
    if (this.#saving.isAnnounced(uri))
      return { type: FileType.File, ctime: 0, mtime: 0, size: entry?.size ?? 0 };
    const size = this.#justWritten.get(key);
    if (this.#justWritten.delete(key)) return this.#statOf(uri, { type: "file", mtime: 0, size });
    if (entry?.type === "directory") return this.#statOf(uri, entry);
    return translated(async () => {
      const found = await this.#hosts.callOn(uri, "stat").catch((error) => {
        // The explorer would go on showing the folder as broken after the host is back.
        if (isLostContact(error) && isWorkspaceFolder(uri))
          return { type: "directory", mtime: 0, size: 0 };
        if (error.code === "wrong_type") error.code = "not_found"; // the path leads through a file
        this.#seemedMissing.add(key);
        throw this.#offerRoot(uri, error);
      });
      if (!found.target_type) return this.#statOf(uri, found);
      const { size, mtime, version } = await this.#hosts.callOn(uri, "stat", {
        path: found.real_path,
      });
      return this.#statOf(uri, { ...found, size, mtime, version });
    });
  }

  readDirectory(uri) {
    return translated(async () => {
      try {
        this.#changes.listed(uri, (await this.#hosts.list(uri)).entries);
      } catch (error) {
        // The explorer shows any failure as an empty directory. The status bar tells of a lost host.
        if (!(isLostContact(error) && this.#changes.entriesOf(uri)))
          throw this.#explainEmpty(uri, error);
      }
      return [...this.#changes.entriesOf(uri).values()].map((entry) => [entry.name, typeOf(entry)]);
    });
  }

  readFile(uri) {
    return translated(async () => {
      requireFits(this.#changes.entryOf(uri)?.size ?? 0);
      const content = await this.#hosts.read(uri).catch((error) => {
        throw this.#offerRoot(uri, error);
      });
      this.#seemedMissing.delete(keyOf(uri));
      this.#bases.read(uri, content);
      this.#changes.read(uri);
      return content.bytes;
    });
  }

  /** VS Code passes `create` and `overwrite` with every write, so they say nothing. */
  writeFile(uri, bytes) {
    return translated(async () => {
      const key = keyOf(uri);
      const isSave = this.#saving.isAnnounced(uri);
      const seemedMissing = this.#seemedMissing.delete(key);
      const { size, version } = await this.#saving.write(uri, bytes, seemedMissing);
      this.#outdate(uri);
      if (isSave) this.#changes.saved(uri, version);
      this.#justWritten.set(key, size);
      setTimeout(() => this.#justWritten.delete(key), STAT_AFTER_WRITE_MILLISECONDS);
    });
  }

  createDirectory(uri) {
    return translated(() => this.#hosts.callOn(uri, "mkdir"));
  }

  delete(uri, { recursive }) {
    return translated(async () => {
      if (this.#targetsOfRefusedMoves.delete(keyOf(uri))) throw new Error(NO_MOVE_BETWEEN_HOSTS);
      await this.#hosts.callOn(uri, "remove", { recursive });
      this.#changes.removed(uri);
    });
  }

  rename(from, to, { overwrite }) {
    return translated(async () => {
      if (hostOf(from) !== hostOf(to)) throw new Error(NO_MOVE_BETWEEN_HOSTS);
      await this.#hosts.callOn(from, "rename", { to: to.path, overwrite });
      this.#seemedMissing.delete(keyOf(to));
      this.#bases.carry(from, to);
      this.#changes.removed(from);
    });
  }

  /** VS Code has seen to it that nothing has the new name. */
  copy(from, to) {
    return translated(async () => {
      const params = { to: to.path, to_host: hostOf(to), recursive: true };
      const { failed, hidden } = await this.#hosts.callOn(from, "copy", params);
      this.#seemedMissing.delete(keyOf(to));
      this.#bases.carry(from, to);
      const problems = failed.map(({ path, reason }) => `${path}: ${reason}`);
      if (hidden) problems.push(`the policy hides ${hidden} paths`);
      if (problems.length)
        throw new Error(`Not everything was copied: ${problems.slice(0, 5).join("; ")}`);
    });
  }

  /**
   * VS Code loads a file again only if its time or size differs, and disregards a time that has gone
   * back. So each change is given a later time than the one before, by a millisecond if need be.
   */
  #statOf(uri, found) {
    const last = this.#times.get(keyOf(uri));
    const isNew =
      last?.outdated || (last?.version && found.version && last.version !== found.version);
    const mtime = Math.max(Math.floor(found.mtime * 1000), (last?.mtime ?? 0) + (isNew ? 1 : 0));
    this.#times.set(keyOf(uri), { mtime, version: found.version, outdated: false });
    return { type: typeOf(found), ctime: mtime, mtime, size: found.size };
  }

  #outdate(uri) {
    const last = this.#times.get(keyOf(uri));
    if (last) last.outdated = true;
  }

  /** Returns `error`. */
  #explainEmpty(uri, error) {
    if (isLostContact(error)) {
      this.#explorerMissedSomething = true;
    } else if (
      this.#changes.entryOf(uri) &&
      error.code !== "not_found" &&
      !this.#unlistable.has(keyOf(uri))
    ) {
      this.#unlistable.add(keyOf(uri));
      warn(`Cannot list ${nameOf(uri)} on ${hostOf(uri)}: ${error.message}`);
    }
    return error;
  }

  /** Returns `error`. Only a file that has a tab was asked for by the user. */
  #offerRoot(uri, error) {
    const hasTab = openTabs().some((tab) => keyOf(tab.uri) === keyOf(uri));
    if (error.code === "permission_denied" && hasTab && !this.#hosts.isOpenedAsRoot(uri)) {
      offer(`You may not read ${nameOf(uri)} on ${hostOf(uri)}.`, {
        "Open as Root": () => {
          this.#hosts.openAsRoot(uri);
          return vscode.commands.executeCommand("vscode.open", uri);
        },
      });
    }
    return error;
  }
}

const isWorkspaceFolder = (uri) =>
  vscode.workspace.workspaceFolders?.some((folder) => keyOf(folder.uri) === keyOf(uri));

module.exports = { Files };
