// The pi extension: the tools on any host, `/ssh`, the footer and sealed skills.

import { registerMoreTools } from "./more_tools.js";
import { sanitized } from "./rendering.js";
import { Session } from "./session.js";
import { Skills } from "./skills.js";
import { registerTools } from "./tools.js";

/**
 * `command` runs farhand. `farhand setup pi` gives the full path of its own installation.
 * `farhand run` loads the extension by itself, and gives the client's name as `run`.
 */
export default function farhand(pi, command = ["farhand"], run = undefined) {
  if (process.env.FARHAND_PI_RUN && !run) return;
  const session = new Session(pi, command, run);
  const skills = new Skills(pi, session);
  const showFooter = (ctx) => ctx.ui.setStatus("farhand", footer(session, skills));
  const checkAll = async (ctx) => {
    await Promise.all([session.refresh(), skills.checkAll()]);
    showFooter(ctx);
  };

  registerTools(pi, session);
  registerMoreTools(pi, session, (ctx) => session.refresh().then(() => showFooter(ctx)));

  pi.registerCommand("ssh", {
    description: "Show the default host, its working directory and the connect timeout",
    async handler(_args, ctx) {
      await checkAll(ctx);
      notify(ctx, report(session, skills), session.problem ? "error" : "info");
    },
  });

  pi.on("session_start", async (_event, ctx) => {
    await session.open(ctx);
    await checkAll(ctx);
    if (session.problem) notify(ctx, report(session, skills), "error");
  });

  pi.on("session_shutdown", () => session.close());

  pi.on("before_agent_start", async ({ systemPromptOptions: options }, ctx) => {
    await Promise.all([session.refresh(), skills.filter(options)]);
    options.sections.hosts = guidance(session);
    options.forceSystemPrompt &&= `${options.forceSystemPrompt}\n\n${options.sections.hosts}`;
    showFooter(ctx);
  });

  pi.on("input", async (event, ctx) => {
    const { refusal, text } = await skills.expand(event.text);
    if (!refusal) return text ? { action: "transform", text } : { action: "continue" };
    showFooter(ctx);
    notify(ctx, refusal, "error");
    return { action: "handled" };
  });
}

function notify(ctx, message, level) {
  if (ctx.hasUI) ctx.ui.notify(sanitized(message), level);
  else console.error(sanitized(message));
}

function footer({ defaults, problem }, { refused }) {
  if (problem) return "ssh: configuration error (/ssh)";
  const parts = [];
  if (defaults.host !== "local") {
    parts.push(`ssh: ${defaults.host}${defaults.cwd ? ` (${defaults.cwd})` : ""}`);
  }
  if (refused.size) parts.push(`${refused.size} unverified skill${refused.size > 1 ? "s" : ""}`);
  return parts.join(" · ") || undefined;
}

function report({ defaults, problem }, { refused }) {
  if (problem) return `farhand: ${problem.message}`;
  const { host, cwd, connect_timeout: seconds } = defaults;
  return [
    `Host: ${host}`,
    `Directory: ${cwd ?? "the login directory"}`,
    `Connect timeout: ${seconds} s`,
    ...[...refused.values()].map((reason) => `Skill left out: ${reason}`),
  ].join("\n");
}

function guidance({ defaults, problem, hosts, run }) {
  if (problem) return `The file and shell tools fail until the user fixes this: ${problem.message}`;
  const { host, cwd } = defaults;
  const lines = [
    'The file and shell tools take an optional SSH `host`, or "local" for the machine that pi runs on.',
    `The default is "${host}"${cwd ? `, in ${cwd}` : ""}.`,
    "A result ends with a [notice] that names the host. It is not file content.",
  ];
  if (run) return lines.slice(1).join("\n"); // It has no other host to name.
  if (hosts.length) lines.push(`You may use only: ${[...new Set([...hosts, "local"])].join(", ")}.`);
  if (host !== "local") {
    lines.push('The cwd, skills and documentation that this prompt names are on host "local".');
  }
  return lines.join("\n");
}
