// Notifications, whose text may come from a host.

const vscode = require("vscode");

/** VS Code would make `[text](command:...)` a link that runs the command on this machine. */
const plain = (text) => text.replaceAll("](", "] (");

const inform = (text) => vscode.window.showInformationMessage(plain(text));
const complain = (error) => vscode.window.showErrorMessage(plain(`farhand: ${error.message}`));

/** `actions` has a function for the title of each button. This does not wait for a choice. */
function warn(text, actions = {}) {
  const shown = vscode.window.showWarningMessage(plain(text), ...Object.keys(actions));
  Promise.resolve(shown)
    .then((chosen) => chosen && actions[chosen]())
    .catch(complain);
}

module.exports = { complain, inform, plain, warn };
