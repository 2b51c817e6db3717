// The job tool, which pi lacks: commands that outlive a call, and terminals to type on.

import { Text } from "@earendil-works/pi-tui";
import { FarhandError } from "../javascript/daemon.js";
import { sanitized } from "./rendering.js";
import { HOST, withErrorCodes } from "./tools.js";

const field = (type, description) => ({ type, description });
const ACTIONS = ["start", "list", "logs", "wait", "send", "screen", "kill", "remove"];
const PARAMETERS = {
  command: field("string", "For start"),
  job: field("string", "Its name. Optional for start"),
  cwd: field("string", "For start: directory to run in, on the host"),
  tty: field("boolean", "For start: give it a terminal"),
  text: field("string", "For send. Omit to get unread output"),
  enter: field("boolean", "Press Enter after text. Default true"),
  key_names: { ...field("array", "Pressed last: C-c, Up, Escape..."), items: { type: "string" } },
  pattern: field("string", "For start, send, wait: return at a line with this regex"),
  offset: field("integer", "For logs, wait: bytes from the start, or if negative the end"),
  port: field("integer", "For wait: until it listens on this"),
  timeout: field("number", "For wait, send: seconds, after which the job runs on"),
};

export function registerJobTool(pi, session) {
  pi.registerTool({
    name: "job",
    label: "job",
    description:
      "Run a command detached on a host, so that it survives disconnection. start takes command " +
      "and returns its first output. With tty, for a REPL, debugger or prompt: send types text " +
      "and key_names and returns the output that follows, and screen shows the screen.",
    promptSnippet: "Run long or interactive commands, and type on their terminals",
    parameters: {
      type: "object",
      properties: { action: { type: "string", enum: ACTIONS }, ...PARAMETERS, host: HOST },
      required: ["action"],
    },
    renderCall(args, theme) {
      const host = args?.host ?? session.defaults?.host ?? "local";
      const words = [args?.action, `${host}:${args?.job ?? ""}`, args?.command ?? args?.text];
      const detail = sanitized([...words, args?.key_names].filter(Boolean).join(" "));
      return new Text(`${theme.fg("toolTitle", theme.bold("job"))} ${detail}`, 0, 0);
    },
    execute: (_id, args, signal) =>
      withErrorCodes(() => execute(session, args, signal), sanitized),
  });
}

async function execute(session, args, signal) {
  if (!ACTIONS.includes(args.action)) {
    throw new FarhandError("invalid_request", `job needs an action; use ${ACTIONS.join(", ")}`);
  }
  const params = { host: args.host ?? (await session.defaultHost()), render: true };
  for (const name of Object.keys(PARAMETERS)) params[name] = args[name];
  if (args.action === "list") params.connected = !args.host;
  const result = await session.call(`job_${args.action}`, params, { signal });
  return {
    content: [{ type: "text", text: sanitized(result.display) }],
    details: { host: result.host },
  };
}
