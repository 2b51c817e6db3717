// Keeps skills that fail their seal away from the model.
//
// pi reads skills from disk itself, at another moment than any check. So for a sealed skill, the
// description and the body both come from the bytes that the daemon verified.

import { basename, dirname } from "node:path";
import { formatSkillsForPrompt, parseFrontmatter } from "@earendil-works/pi-coding-agent";

const COMMAND = /^\/(skill:[^ ]*)(?: (.*))?$/s;
const LISTING = /<available_skills>.*<\/available_skills>/s;

export class Skills {
  /** By path, why each skill was refused at its last check. */
  refused = new Map();
  #pi;
  #session;

  constructor(pi, session) {
    this.#pi = pi;
    this.#session = session;
  }

  async checkAll() {
    this.refused.clear();
    await Promise.all(this.#commands().map(({ sourceInfo }) => this.#check(sourceInfo.path)));
  }

  /** Leaves only what may be shown in the options that the system prompt is built from. */
  async filter(options) {
    this.refused.clear();
    if (this.#session.run) options.skills = []; // The model could not read them; /skill: works.
    const verdicts = await Promise.all(options.skills.map(({ filePath }) => this.#check(filePath)));
    options.skills = options.skills.flatMap((skill, index) => {
      const { refusal, sealed } = verdicts[index];
      if (refusal) return [];
      if (!sealed) return [skill];
      const { name = basename(skill.baseDir), description = "" } = sealed.frontmatter;
      return [{ ...skill, name: String(name), description: String(description) }];
    });
    // An earlier extension may already have turned the options into text.
    const listing = () => LISTING.exec(formatSkillsForPrompt(options.skills))?.[0] ?? "";
    options.forceSystemPrompt &&= options.forceSystemPrompt.replace(LISTING, listing);
  }

  /** For `/skill:NAME`, a `refusal` or the `text` to send. Neither, if pi may go on as usual. */
  async expand(input) {
    const [, name, rest = ""] = COMMAND.exec(input) ?? [];
    const path = this.#commands().find((command) => command.name === name)?.sourceInfo.path;
    if (path === undefined) return {};
    const { refusal, sealed } = await this.#check(path);
    if (!sealed) return { refusal: refusal && `/${name} is refused: ${refusal}` };
    // The form that pi's parseSkillBlock reads.
    const block = [
      `<skill name="${name.slice("skill:".length)}" location="${path}">`,
      `References are relative to ${dirname(path)}.\n`,
      sealed.body.trim(),
      "</skill>",
    ].join("\n");
    return { text: [block, rest.trim()].filter(Boolean).join("\n\n") };
  }

  #commands() {
    return this.#pi.getCommands().filter(({ source }) => source === "skill");
  }

  /** A skill that cannot be checked is refused. */
  async #check(path) {
    this.refused.delete(path);
    try {
      const { state, reason } = await this.#session.callLocal("seal_check", { path });
      if (state === "refused") throw new Error(reason);
      return state === "verified" ? { sealed: parseFrontmatter(await this.#read(path)) } : {};
    } catch (error) {
      this.refused.set(path, error.message);
      return { refusal: error.message };
    }
  }

  async #read(path) {
    const parts = [];
    const onData = ({ data }) => parts.push(data);
    await this.#session.callLocal("read", { path, stream: true }, { onData });
    return Buffer.concat(parts).toString();
  }
}
