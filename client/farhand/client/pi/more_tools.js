// The tools that pi has none of its own for.

import { Text } from "@earendil-works/pi-tui";
import { DEFINITIONS, HOST, refuseUnknown, withErrorCodes } from "./catalog.js";
import { sanitized } from "./rendering.js";
import { NATIVE_NAMES } from "./tools.js";

const HEADER_ARGUMENTS = ["command", "text", "key_names", "to_host", "to", "change"];

/** `onWorkspace` is told when the working directory may have changed. */
export function registerMoreTools(pi, session, onWorkspace) {
  for (const [name, { description, parameters, required }] of Object.entries(DEFINITIONS)) {
    if (NATIVE_NAMES.includes(name)) continue;
    const properties = { ...parameters, host: HOST };
    pi.registerTool({
      name,
      label: name,
      description,
      promptSnippet: description.split(". ")[0],
      parameters: { type: "object", properties, ...(required && { required }) },
      renderCall: (args, theme) => header(name, args ?? {}, session, theme),
      execute: (_id, args, signal, _onUpdate, ctx) =>
        withErrorCodes(async () => {
          refuseUnknown(name, args, properties);
          const outcome = await execute(name, args, session, signal);
          if (name === "workspace") await onWorkspace(ctx);
          return outcome;
        }, sanitized),
    });
  }
}

function header(name, args, session, theme) {
  const host = args.host ?? session.defaults?.host ?? "local";
  const target = `${host}:${args.job ?? args.path ?? args.port ?? args.cwd ?? ""}`;
  const words = [args.action, name !== "hosts" && target, ...HEADER_ARGUMENTS.map((key) => args[key])];
  const detail = sanitized(words.filter(Boolean).join(" "));
  return new Text(`${theme.fg("toolTitle", theme.bold(name))} ${detail}`, 0, 0);
}

async function execute(name, { action, ...args }, session, signal) {
  const params = { ...args, ...DEFINITIONS[name].fixed, render: true };
  const defaultHost = await session.defaultHost();
  if (name !== "hosts") params.host ??= defaultHost;
  if (action === "list") params.connected = !args.host;
  const result = await session.call(action ? `job_${action}` : name, params, { signal });
  return {
    content: [{ type: "text", text: sanitized(result.display) }],
    details: { host: result.host },
    isError: Boolean(result.failed?.length),
  };
}
