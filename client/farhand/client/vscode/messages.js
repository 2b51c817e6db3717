// Notifications, whose text may come from a host.

const vscode = require("vscode");

/** VS Code would make `[text](command:...)` a link that runs the command on this machine. */
const plain = (text) => text.replaceAll("](", "] (");

const inform = (text) => vscode.window.showInformationMessage(plain(text));
const complain = (error) => vscode.window.showErrorMessage(plain(`farhand: ${error.message}`));

const warn = (text, actions = {}) => show(vscode.window.showWarningMessage, text, actions);
/** Only an error stays on the screen until one of its buttons is pressed. */
const offer = (text, actions) => show(vscode.window.showErrorMessage, text, actions);

/** `actions` has a function for the title of each button. This does not wait for a choice. */
function show(showMessage, text, actions) {
  Promise.resolve(showMessage(plain(text), ...Object.keys(actions)))
    .then((chosen) => chosen && actions[chosen]())
    .catch(complain);
}

module.exports = { complain, inform, offer, plain, warn };
