// The status bar's item, which names the window's hosts, and says when one cannot be reached.

const vscode = require("vscode");
const { warn } = require("./messages.js");
const { hostOf, isOurs } = require("./uris.js");

class Status {
  #item = vscode.window.createStatusBarItem(
    vscode.StatusBarAlignment.Left,
    Number.MAX_SAFE_INTEGER,
  );
  #problems = new Map(); // the reason for each host that is lost
  #recovered = new vscode.EventEmitter();
  onDidRecover = this.#recovered.event;
  #subscription = vscode.workspace.onDidChangeWorkspaceFolders(() => this.#show());

  constructor() {
    this.#item.name = "farhand";
    this.#show();
  }

  dispose() {
    this.#subscription.dispose();
    this.#item.dispose();
  }

  get lostHosts() {
    return [...this.#problems.keys()];
  }

  lost(host, reason) {
    if (!this.#problems.has(host)) {
      warn(`Lost contact with ${host}: ${reason.replace(/\.$/, "")}. Unsaved changes are kept.`, {
        Reconnect: () => vscode.commands.executeCommand("farhand.reconnect"),
      });
    }
    this.#problems.set(host, reason);
    this.#show();
  }

  reached(host) {
    if (!this.#problems.delete(host)) return;
    vscode.window.setStatusBarMessage(`Reconnected to ${host}`, 10_000);
    this.#show();
    this.#recovered.fire(undefined);
  }

  #show() {
    const item = this.#item;
    const folders = (vscode.workspace.workspaceFolders ?? []).filter(({ uri }) => isOurs(uri));
    const isLost = this.#problems.size > 0;
    const hosts = isLost ? this.lostHosts : [...new Set(folders.map(({ uri }) => hostOf(uri)))];
    item.text = isLost
      ? `$(debug-disconnect) ${hosts.join(", ")}: not connected`
      : `$(remote) ${hosts.join(", ")}`;
    item.tooltip = isLost
      ? [...this.#problems.values()].join("\n")
      : "farhand: open a folder or file on a host";
    item.command = isLost ? "farhand.reconnect" : "farhand.open";
    item.backgroundColor = isLost
      ? new vscode.ThemeColor("statusBarItem.warningBackground")
      : undefined;
    if (hosts.length) item.show();
    else item.hide();
  }
}

module.exports = { Status };
