// pi's own renderers, with the host in the header.

import { Text } from "@earendil-works/pi-tui";

const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;
const HYPERLINK = /\x1b\]8;[^\x07\x1b]*(?:\x07|\x1b\\)/g;
const SEARCHES = ["find", "grep", "ls"];

/** A host's text must never act as an escape sequence. */
export const sanitized = (text) => text.replaceAll("\r", "").replace(CONTROLS, "\ufffd");

export function renderers(native, session) {
  const { name } = native;

  /** The host to show, or undefined if both it and the default host are `local`. */
  function shownHost(args, state) {
    const defaultHost = session.defaults?.host ?? "local";
    const host = state.farhandHost ?? args?.host ?? defaultHost;
    return host === "local" && defaultHost === "local" ? undefined : sanitized(String(host));
  }

  function shownArgs(args, host) {
    const named = [args?.path, args?.paths].flat().filter(Boolean).join(", ");
    const path = named || (SEARCHES.includes(name) ? "." : undefined);
    return path ? { ...args, path: host ? `${host}:${path}` : path } : args;
  }

  return {
    renderCall(args, theme, context) {
      const { state } = context;
      const host = (state.farhandShown = shownHost(args, state));
      const inner = native.renderCall(shownArgs(args, host), theme, {
        ...context,
        lastComponent: state.farhandCall,
        // Given complete arguments, edit previews by reading the path on this machine.
        argsComplete: context.argsComplete && name !== "edit",
        // Collapsed, read shows some files by a short label, which would drop the host.
        expanded: context.expanded || (name === "read" && host !== undefined),
      });
      state.farhandCall = inner;
      const place = name === "bash" ? [host, args?.cwd].filter(Boolean).join(":") : "";
      if (!host && !place) return inner;
      const heading = new Text(place && theme.fg("accent", sanitized(place)), 0, 0);
      const rows = (width) => [...heading.render(width), ...inner.render(width)];
      return {
        // The links would open a file of that name on this machine.
        render: (width) => rows(width).map((row) => row.replace(HYPERLINK, "")),
        invalidate: () => inner.invalidate(),
      };
    },

    renderResult(result, options, theme, context) {
      const { state, args } = context;
      // In a resumed session, the default may no longer be the host that the call went to.
      state.farhandHost = result.details?.host;
      const host = shownHost(args, state);
      if (host !== state.farhandShown) queueMicrotask(context.invalidate);
      // The other renderers clean their text themselves.
      const content = ["edit", "write"].includes(name)
        ? result.content.map((block) => ({ ...block, text: sanitized(block.text ?? "") }))
        : result.content;
      const shown = { ...context, args: shownArgs(args, host) };
      return native.renderResult({ ...result, content }, options, theme, shown);
    },
  };
}

/** A unified diff in the form that pi shows: a sign, a line number and the text on each row. */
export function numberedDiff(unified) {
  const rows = [];
  let before, after;
  for (const line of unified.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) {
      if (rows.length) rows.push([" ", "", "..."]);
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
    } else if (before !== undefined && /^[-+ ]/.test(line)) {
      rows.push([line[0], String(line[0] === "+" ? after : before), sanitized(line.slice(1))]);
      if (line[0] !== "+") before++;
      if (line[0] !== "-") after++;
    }
  }
  const width = rows.reduce((widest, [, number]) => Math.max(widest, number.length), 0);
  return rows.map(([sign, number, text]) => `${sign}${number.padStart(width)} ${text}`).join("\n");
}
