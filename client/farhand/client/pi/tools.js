// pi's seven tools, with their own schemas and prompts, carried out by the daemon.

import { delimiter, join } from "node:path";
import {
  createBashToolDefinition,
  createEditToolDefinition,
  createFindToolDefinition,
  createGrepToolDefinition,
  createLsToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  getAgentDir,
} from "@earendil-works/pi-coding-agent";
import { FarhandError } from "../javascript/daemon.js";
import { numberedDiff, renderers } from "./rendering.js";

export const HOST = {
  type: "string",
  description: 'An SSH host, or "local" for the machine that pi runs on. Omit for the default.',
};
const CWD = { type: "string", description: "Directory to run in, on the host" };
const ENCODING = { type: "string", description: "Of a file that is not UTF-8, such as latin-1" };
const COLUMN = { type: "number", description: "Where to start in a long line" };
const ALL = { type: "boolean", description: "Include ignored files, and for grep binary ones" };

const text = (words) => [{ type: "text", text: words }];

/**
 * For each tool: pi's definition, the parameters that are added to it, the daemon's parameters, and
 * what pi wants beside the text.
 */
const TOOLS = {
  read: {
    native: createReadToolDefinition,
    added: { column: COLUMN, encoding: ENCODING },
    params: ({ path, offset, limit }) => ({ path, offset, limit }),
    // A script that reads a whole file must get that file, with no notice after it.
    extras: (result) => ({
      structuredContent: result.truncated || result.binary ? result.display : result.text,
    }),
  },
  bash: {
    native: createBashToolDefinition,
    added: { cwd: CWD },
    params: ({ command, timeout }) => ({ command, timeout, merge: true, progress: true }),
    extras: (result) => ({
      isError: result.exit_code !== 0,
      structuredContent: {
        output: result.stdout,
        truncated: result.truncated,
        ...(result.full_output_path && { full_output_path: result.full_output_path }),
        exit_code: result.exit_code,
        wall_time_seconds: Math.round(result.seconds * 10) / 10,
      },
    }),
  },
  edit: {
    native: createEditToolDefinition,
    added: { encoding: ENCODING },
    params: ({ path, edits }) => ({
      path,
      edits: edits.map(({ oldText, newText }) => ({ old_text: oldText, new_text: newText })),
    }),
    details: ({ diff, first_changed_line }) => ({
      diff: numberedDiff(diff),
      patch: diff,
      firstChangedLine: first_changed_line,
    }),
  },
  write: {
    native: createWriteToolDefinition,
    added: { encoding: ENCODING },
    params: ({ path, content }) => ({ path, content }),
  },
  find: {
    native: createFindToolDefinition,
    added: { all: ALL },
    params: ({ pattern, path, limit }) => ({ pattern, path: path || null, limit }),
    details: (result) => limits(result, "resultLimitReached"),
  },
  grep: {
    native: createGrepToolDefinition,
    added: { all: ALL },
    params: ({ pattern, path, glob, ignoreCase, literal, context, limit }) => ({
      pattern,
      path: path || null,
      glob: glob || null,
      ignore_case: ignoreCase,
      literal,
      context,
      limit,
    }),
    details: (result) => ({
      ...limits(result, "matchLimitReached"),
      linesTruncated: result.lines_truncated,
    }),
  },
  ls: {
    native: createLsToolDefinition,
    params: ({ path, limit }) => ({ path: path || null, limit }),
    details: (result) => limits(result, "entryLimitReached"),
  },
};

function limits(result, countField) {
  if (result.truncated_by === "limit") return { [countField]: result.count };
  return result.truncated ? { truncation: { truncated: true, truncatedBy: "bytes" } } : {};
}

export function registerTools(pi, session) {
  for (const [name, tool] of Object.entries(TOOLS)) {
    const native = tool.native(process.cwd());
    const properties = { ...native.parameters.properties, host: HOST, ...tool.added };
    pi.registerTool({
      ...native,
      ...renderers(native, session),
      description: native.description.replace("2000 lines", "1900 lines").replace("50KB", "32KB"),
      parameters: { ...native.parameters, properties },
      execute: (_id, args, signal, onUpdate, ctx) =>
        withErrorCodes(() => execute(name, args, { pi, session, signal, onUpdate, ctx })),
    });
  }
}

/** A model sees only an error's message, so the code goes at its end. `shown` may clean it. */
export async function withErrorCodes(run, shown = String) {
  try {
    return await run();
  } catch (error) {
    if (!(error instanceof FarhandError)) throw error;
    throw new Error(`${shown(error.message)} [${error.code}]`);
  }
}

async function execute(name, args, call) {
  const { session, signal, onUpdate } = call;
  const tool = TOOLS[name];
  // pi passes unknown arguments on, and ignoring `cwd` could change the wrong file.
  if (args.cwd && name !== "bash") {
    throw new FarhandError("invalid_request", `${name} takes no cwd; give the whole path`);
  }
  const defaultHost = await session.defaultHost();
  const params = { ...tool.params(args), host: args.host ?? defaultHost, render: true };
  for (const key of Object.keys(tool.added ?? {})) params[key] = args[key];
  let onData;
  if (name === "bash") {
    if (params.host === "local") Object.assign(params, localShell(params.command, call));
    onData = ({ tail }) => onUpdate?.({ content: text(tail), details: undefined });
    onUpdate?.({ content: [], details: undefined }); // this starts the row's timer
  }
  const result = await session.call(name, params, { signal, onData });
  const outcome = result.image
    ? await imageResult(result, call)
    : { content: text(result.display), details: tool.details?.(result), ...tool.extras?.(result) };
  return { ...outcome, details: { ...outcome.details, host: result.host } };
}

/** The prefix and variables that pi gives its own commands. They apply only to this machine. */
function localShell(command, { pi, ctx }) {
  const prefix = pi.getSettings().shellCommandPrefix;
  return {
    command: prefix ? `${prefix}\n${command}` : command,
    env: {
      PATH: [join(getAgentDir(), "bin"), process.env.PATH].filter(Boolean).join(delimiter),
      PI_SESSION_ID: ctx.sessionManager.getSessionId(),
      PI_SESSION_FILE: ctx.sessionManager.getSessionFile() ?? "",
      PI_PROVIDER: ctx.model?.provider ?? "",
      PI_MODEL: ctx.model?.id ?? "",
      PI_REASONING_LEVEL: ctx.thinkingLevel ?? "",
    },
  };
}

/** pi's own read, given the bytes, converts and scales them for the model in use. */
function imageResult({ host, path, image }, { pi, signal, ctx }) {
  const reader = createReadToolDefinition(ctx.cwd, {
    autoResizeImages: pi.getSettings().images?.autoResize,
    operations: {
      access: async () => {},
      detectImageMimeType: async () => image.mime_type,
      readFile: async () => image.data,
    },
  });
  return reader.execute("", { path: `${host}:${path}` }, signal, undefined, ctx);
}
