// Saving: only over a file's base, as root if the user says so, and with a diff for a conflict.

const vscode = require("vscode");
const { documentAt, openTabs } = require("./bases.js");
const { Conflicts } = require("./conflicts.js");
const { requireFits } = require("./hosts.js");
const { complain, offer } = require("./messages.js");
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

  /** `seemedMissing` says that VS Code may take the file for a new one. Returns the daemon's result. */
  async write(uri, bytes, seemedMissing) {
    const isSave = this.#announced.delete(keyOf(uri));
    requireFits(bytes.length);
    if (isSave && documentAt(uri)) await requireEncodable(documentAt(uri));
    // Editors of other kinds do not announce their saves, but a new file starts empty.
    const isCreation = seemedMissing && !isSave && !(bytes.length && isShown(uri));
    const base = isCreation ? "absent" : await this.#bases.of(uri);
    const sudo = this.#asRoot.has(keyOf(uri)) || this.#hosts.isOpenedAsRoot(uri);
    const send = (version) => this.#send(uri, { content: bytes, if_version: version, sudo });
    try {
      return await send(base);
    } catch (error) {
      if (error.code !== "stale") throw error;
      if (error.details.version === "absent") return send("absent"); // there is nothing to lose
    }
    const theirs = await this.#hosts.read(uri);
    const ours = [bytes, ...(this.#unconfirmed.get(keyOf(uri)) ?? [])];
    if (ours.some((each) => theirs.bytes.equals(each))) return send(theirs.version);
    if (this.#bases.isContentOf(base, theirs.bytes)) return send(theirs.version);
    if (isCreation) throw new Error(`It exists on ${hostOf(uri)}, and was not overwritten.`);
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
      this.#bases.wrote(uri, { bytes: params.content, version: result.version });
      return result;
    } catch (error) {
      if (error.code === "outcome_unknown") {
        this.#unconfirmed.set(key, [...(this.#unconfirmed.get(key) ?? []), params.content]);
      } else if (error.code === "permission_denied" && !params.sudo && isShown(uri)) {
        offer(`You may not change ${nameOf(uri)} on ${hostOf(uri)}.`, {
          "Save as Root": () => this.saveAsRoot(uri),
        });
      }
      throw error;
    }
  }

  async #showConflict(conflict) {
    const { uri } = conflict;
    const advice = "Take what you want from there, and then overwrite it.";
    offer(`${nameOf(uri)} has changed on ${hostOf(uri)}. ${advice}`, {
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

/** VS Code writes `?` for a character that the encoding lacks, and goes on showing the character. */
async function requireEncodable(document) {
  const { encoding } = document;
  if (encoding.startsWith("utf")) return;
  const characters = [...new Set(document.getText().match(/\P{ASCII}/gu))];
  // On lines of their own, so that no two of them combine, or pass for a byte order mark.
  const bytes = await vscode.workspace.encode(characters.join("\n"), { encoding });
  const kept = new Set(await vscode.workspace.decode(bytes, { encoding }));
  const lost = characters.find((character) => !kept.has(character));
  if (lost) throw new Error(`${encoding} cannot hold “${lost}”. Use Change File Encoding.`);
}

const isShown = (uri) =>
  documentAt(uri)?.isDirty || openTabs().some((tab) => keyOf(tab.uri) === keyOf(uri));

module.exports = { Saving };
