// Terminals on hosts. Each runs `farhand shell`, which asks for passwords and outlives the link.

const { randomBytes } = require("node:crypto");
const { homedir } = require("node:os");
const vscode = require("vscode");
const { hostOf } = require("./uris.js");

function terminalOptions([program, ...leading], folder) {
  const [host, job] = [hostOf(folder), `vscode-${randomBytes(4).toString("hex")}`];
  return {
    name: host,
    iconPath: new vscode.ThemeIcon("remote"),
    shellPath: program,
    shellArgs: [...leading, "shell", `--host=${host}`, `--cwd=${folder.path}`, `--name=${job}`],
    // A workspace's settings can give terminals variables and a directory, and so choose what runs here.
    cwd: homedir(),
    env: { ...configuredVariables(), ...process.env },
    strictEnv: true,
  };
}

/** Each as null, which unsets it. An editor that runs on a server disregards `strictEnv`. */
function configuredVariables() {
  const settings = vscode.workspace.getConfiguration("terminal.integrated.env");
  const names = ["linux", "osx"].flatMap((system) => Object.keys(settings.get(system) ?? {}));
  return Object.fromEntries(names.map((name) => [name, null]));
}

/** A shell outlives its viewer, but one whose terminal the user has killed is not wanted again. */
async function endShell(hosts, { creationOptions, exitStatus }) {
  const option = (name) =>
    [creationOptions.shellArgs]
      .flat()
      .find((word) => word?.startsWith(name))
      ?.slice(name.length);
  const [host, job] = [option("--host="), option("--name=")];
  if (exitStatus?.reason !== vscode.TerminalExitReason.User || !host || !job?.startsWith("vscode-"))
    return;
  try {
    await hosts.call("job_kill", { host, job }, { quiet: true });
    await hosts.call("job_remove", { host, job }, { quiet: true });
  } catch (error) {
    if (error.code !== "not_found")
      throw new Error(`the shell ${host}:${job} runs on: ${error.message}`);
  }
}

module.exports = { endShell, terminalOptions };
