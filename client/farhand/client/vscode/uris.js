// farhand://HOST/PATH. VS Code lower-cases an authority in places, so a capital is spelled as `!`
// and its small letter. HOST:PORT stands for ssh://HOST:PORT, and `=XX` for any other odd byte.

const vscode = require("vscode");

const SCHEME = "farhand";

function authorityOf(host) {
  const hex = (character) => Buffer.from(character).toString("hex").replace(/../g, "=$&");
  const escaped = (name) =>
    name.replace(/[^\w.+@-]/gu, hex).replace(/[A-Z]/g, (capital) => `!${capital.toLowerCase()}`);
  const [, name, port] = /^ssh:\/\/([^:/]+):(\d+)$/.exec(host) ?? [];
  return port ? `${escaped(name)}:${port}` : escaped(host);
}

function hostOf({ authority }) {
  if (!authority || /[A-Z]/.test(authority)) {
    const example = authorityOf(authority || "web1");
    throw new Error(
      `The address must name its host in small letters, as in ${SCHEME}://${example}/`,
    );
  }
  return authority
    .replace(/^[^:]+:\d+$/, "ssh://$&")
    .replace(/!([a-z])/g, (_, letter) => letter.toUpperCase())
    .replace(/(=[0-9a-f]{2})+/g, (bytes) =>
      Buffer.from(bytes.replaceAll("=", ""), "hex").toString(),
    );
}

const uriOf = (host, path) =>
  vscode.Uri.from({ scheme: SCHEME, authority: authorityOf(host), path });
const isOurs = (uri) => uri?.scheme === SCHEME;
const parentOf = (uri) => vscode.Uri.joinPath(uri, "..");
const nameOf = (uri) => uri.path.split("/").at(-1);

/** What maps of files are keyed by. */
const keyOf = (uri) => uri.authority + uri.path.replace(/\/$/, "");
const isWithin = (key, top) => key === top || key.startsWith(`${top}/`);

module.exports = { SCHEME, hostOf, isOurs, isWithin, keyOf, nameOf, parentOf, uriOf };
