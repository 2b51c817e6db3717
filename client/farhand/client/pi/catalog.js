// The definitions of the tools, which the MCP server reads too.

import { readFileSync } from "node:fs";
import { FarhandError } from "../javascript/daemon.js";

export const DEFINITIONS = JSON.parse(
  readFileSync(new URL("../agent_tools.json", import.meta.url), "utf8"),
);
export const HOST = { type: "string" };

/** A model sees only an error's message, so the code goes at its end. `shown` may clean it. */
export async function withErrorCodes(run, shown = String) {
  try {
    return await run();
  } catch (error) {
    if (!(error instanceof FarhandError)) throw error;
    throw new Error(`${shown(error.message)} [${error.code}]`);
  }
}

/** pi passes unknown arguments on, and ignoring `cwd` or `dry_run` could change the wrong file. */
export function refuseUnknown(name, args, properties) {
  const unknown = Object.keys(args).find((key) => !(key in properties) && args[key] != null);
  if (unknown === undefined) return;
  const known = Object.keys(properties).join(", ");
  throw new FarhandError("invalid_request", `${name} takes no ${unknown}; use ${known}`);
}
