// The forward tool, which pi has no tool of its own for.

import { sanitized } from "./rendering.js";
import { withErrorCodes } from "./tools.js";

export function registerForward(pi, session) {
  pi.registerTool({
    name: "forward",
    label: "forward",
    description: "Make a host's TCP port reachable on the user's machine. Returns its address there.",
    parameters: {
      type: "object",
      properties: {
        port: { type: "integer" },
        local_port: { type: "integer", description: "Default: the same port if it is free" },
        stop: { type: "boolean" },
        host: { type: "string", description: "An SSH host. Omit for the default." },
      },
      required: ["port"],
    },
    execute: (_id, { port, local_port, stop, host }, signal) =>
      withErrorCodes(async () => {
        host ??= await session.defaultHost();
        const params = { port, local_port, stop, host, render: true };
        const { display, ...details } = await session.call("forward", params, { signal });
        return { content: [{ type: "text", text: display }], details };
      }, sanitized),
  });
}
