// Saving: only over a file's base, as root if the user says so, and with a diff for a conflict.

const vscode = require("vscode");
const { documentAt, openTabs } = require("./bases.js");
const { Conflicts } = require("./conflicts.js");
const { requireFits } = require("./hosts.js");
const { complain, warn } = require("./messages.js");
const { hostOf, isOurs, keyOf, nameOf } = require("./uris.js");

class Saving {
  #hosts;
  #bases;
  #announced = new Set(); // files that VS Code has said it will save, until it does
  #asRoot = new Set();
  #unconfirmed = new Map(); // for each file, the bytes of saves that may or may not have landed
  #conflicts = new Conflicts();
  #subscriptions;

  constructor(hosts, bases) {
    this.#hosts = hosts;
    this.#bases = bases;
    const { workspace } = vscode;
    this.#subscriptions = vscode.Disposable.from(
      workspace.onWillSaveTextDocument(({ document, reason }) =>
        this.#announce(document.uri, reason),
      ),
      workspace.onWillSaveNotebookDocument(({ notebook, reason }) =>
        this.#announce(notebook.uri, reason),
      ),
      workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
        // An event with no changes says that the document has become dirty, or ceased to be.
        if (!contentChanges.length && !document.isDirty) this.#settle(document.uri);
      }),
      workspace.onDidSaveNotebookDocument(({ uri }) => this.#settle(uri)),
      this.#conflicts,
    );
  }

  dispose() {
    this.#subscriptions.dispose();
  }

  isAnnounced(uri) {
    return this.#announced.has(keyOf(uri));
  }

  /** `unknownBase` is what the file must be if it has no base. Returns the daemon's result. */
  async write(uri, bytes, unknownBase) {
    this.#announced.delete(keyOf(uri));
    requireFits(bytes.length);
    const sudo = this.#asRoot.has(keyOf(uri)) || this.#hosts.isOpenedAsRoot(uri);
    const send = (version) => this.#send(uri, { content: bytes, if_version: version, sudo });
    try {
      return await send((await this.#bases.of(uri)) ?? unknownBase);
    } catch (error) {
      if (error.code !== "stale") throw error;
      if (error.details.version === "absent") return send("absent"); // there is nothing to lose
    }
    const theirs = await this.#hosts.read(uri);
    const ours = [bytes, ...(this.#unconfirmed.get(keyOf(uri)) ?? [])];
    if (ours.some((each) => theirs.bytes.equals(each))) return send(theirs.version);
    // A file that is not shown is being written by another extension, which only gets the error.
    if (isShown(uri)) this.#showConflict({ ...theirs, uri, sudo }).catch(complain);
    throw new Error(
      `It has changed on ${hostOf(uri)} since it was opened, and was not overwritten.`,
    );
  }

  async saveAsRoot(uri) {
    this.#asRoot.add(keyOf(uri));
    this.#hosts.allowPrompts();
    try {
      await vscode.workspace.save(uri);
    } finally {
      this.#asRoot.delete(keyOf(uri));
    }
  }

  /** Replace the version that the diff shows. A still newer one is a conflict again. */
  async overwrite(uri, conflict = this.#conflicts.at(uri)) {
    if (!conflict || conflict !== this.#conflicts.at(uri)) {
      throw new Error(`that conflict in ${nameOf(uri)} is over; save it again`);
    }
    this.#bases.set(uri, conflict.version);
    await (conflict.sudo ? this.saveAsRoot(uri) : vscode.workspace.save(uri));
  }

  #announce(uri, reason) {
    if (!isOurs(uri)) return;
    this.#announced.add(keyOf(uri));
    if (reason === vscode.TextDocumentSaveReason.Manual) this.#hosts.allowPrompts();
  }

  async #send(uri, params) {
    const key = keyOf(uri);
    try {
      const result = await this.#hosts.callOn(uri, "write", params);
      this.#unconfirmed.delete(key);
      this.#bases.wrote(uri, result.version);
      return result;
    } catch (error) {
      if (error.code === "outcome_unknown") {
        this.#unconfirmed.set(key, [...(this.#unconfirmed.get(key) ?? []), params.content]);
      } else if (error.code === "permission_denied" && !params.sudo && isShown(uri)) {
        warn(`You may not change ${nameOf(uri)} on ${hostOf(uri)}.`, {
          "Save as Root": () => this.saveAsRoot(uri),
        });
      }
      throw error;
    }
  }

  async #showConflict(conflict) {
    const { uri } = conflict;
    const advice = "Take what you want from there, and then overwrite it.";
    warn(`${nameOf(uri)} has changed on ${hostOf(uri)}. ${advice}`, {
      Overwrite: () => this.overwrite(uri, conflict),
    });
    await this.#conflicts.show(conflict);
  }

  #settle(uri) {
    if (!isOurs(uri)) return;
    this.#announced.delete(keyOf(uri));
    this.#conflicts.end(uri);
  }
}

const isShown = (uri) =>
  documentAt(uri)?.isDirty || openTabs().some((tab) => keyOf(tab.uri) === keyOf(uri));

module.exports = { Saving };
