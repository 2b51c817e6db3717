// The extension's entry. It has no settings, so a workspace cannot choose what it runs.

const vscode = require("vscode");
const { Bases } = require("./bases.js");
const { Changes } = require("./changes.js");
const { Files } = require("./files.js");
const { Hosts } = require("./hosts.js");
const { complain, warn } = require("./messages.js");
const { chooseFolder, open } = require("./opening.js");
const { Saving } = require("./saving.js");
const { findFile, searchText } = require("./search.js");
const { Status } = require("./status.js");
const { endShell, terminalOptions } = require("./terminals.js");
const { SCHEME, isOurs } = require("./uris.js");

async function activate(context) {
  const { Daemon } = await import("../javascript/daemon.js");
  // `farhand setup vscode` puts these in the manifest.
  const { version, farhandCommand: command } = context.extension.packageJSON;
  const hosts = new Hosts(Daemon, command);
  const status = new Status();
  const bases = new Bases(context.workspaceState);
  const saving = new Saving(hosts, bases);
  const changes = new Changes(hosts, status, bases);
  const files = new Files(hosts, bases, saving, changes);

  const onFolder = (action) => async (clicked) => {
    const folder = await chooseFolder(clicked);
    if (folder) await action(folder);
  };
  const onFile = (action) => (clicked) => {
    const uri = isOurs(clicked) ? clicked : vscode.window.activeTextEditor?.document.uri;
    if (!isOurs(uri)) throw new Error("this is not a file on a host");
    return action(uri);
  };
  const commands = {
    open: () => open(hosts),
    findFile: onFolder((folder) => findFile(hosts, folder)),
    searchText: onFolder((folder) => searchText(hosts, folder)),
    openTerminal: onFolder((folder) =>
      vscode.window.createTerminal(terminalOptions(command, folder)).show(),
    ),
    saveAsRoot: onFile((uri) => saving.saveAsRoot(uri)),
    overwrite: onFile((uri) => saving.overwrite(uri)),
    async reconnect() {
      for (const host of status.lostHosts) await hosts.call("login", { host });
    },
  };

  context.subscriptions.push(
    ...[changes, saving, bases, status, hosts],
    status.onDidRecover(() => files.catchUp().catch(complain)),
    hosts.onDidReach(({ host }) => status.reached(host)),
    vscode.workspace.onWillRenameFiles((event) => event.files.forEach(files.willRename, files)),
    vscode.workspace.registerFileSystemProvider(SCHEME, files, { isCaseSensitive: true }),
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`farhand.${name}`, async (clicked) => {
        hosts.allowPrompts();
        try {
          await run(clicked);
        } catch (error) {
          complain(error);
        }
      }),
    ),
    vscode.window.registerTerminalProfileProvider("farhand.shell", {
      async provideTerminalProfile() {
        const folder = await chooseFolder();
        return folder && new vscode.TerminalProfile(terminalOptions(command, folder));
      },
    }),
    vscode.window.onDidCloseTerminal((terminal) => endShell(hosts, terminal).catch(complain)),
  );
  warnIfOutdated(hosts, version).catch(complain);
}

/** A daemon serves older clients, so this copy works on after an upgrade, but lacks what is new. */
async function warnIfOutdated(hosts, version) {
  const current = (await hosts.call("status", {})).version;
  if (current.localeCompare(version, "en", { numeric: true }) > 0) {
    warn(
      `farhand is now ${current}, and its extension is still ${version}. Run: farhand setup vscode`,
    );
  }
}

module.exports = { activate };
