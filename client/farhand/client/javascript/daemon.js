// The connection to the daemon, which is started, and connected to anew, whenever a call needs it.

import { execFile } from "node:child_process";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import { createConnection } from "node:net";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { Decoder, encode, MAX_MESSAGE_BYTES } from "./msgpack.js";

const [REQUEST, REPLY] = [0, 1];
const HELLO_ID = 0;

export class FarhandError extends Error {
  /** `details` are the other fields of the daemon's error. */
  constructor(code, message, details = {}) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

class DaemonLost extends Error {}

export class Daemon {
  #command;
  #hello;
  #onNotice;
  #onPrompt;
  #channel; // a promise, which calls await in the order that they were made
  #closed = false;
  #repeatable = []; // the methods that change nothing, as `hello` last listed them

  /**
   * `command` runs farhand; `hello` has the parameters for each connection's `hello`.
   * `onNotice` gets what the user should know about an upgrade of the daemon.
   * `onPrompt` gets each `prompt` notification, and resolves to the answer, or undefined to decline.
   */
  constructor(command, hello, onNotice, onPrompt) {
    this.#command = command;
    this.#hello = hello;
    this.#onNotice = onNotice;
    this.#onPrompt = onPrompt;
  }

  /** Aborting `signal` asks the daemon to stop. Its reply still decides the outcome. */
  async call(method, params, { signal = undefined, onData = undefined } = {}) {
    for (let retried = false; ; retried = true) {
      const channel = await (this.#channel ??= this.#connect());
      if (signal?.aborted) throw new FarhandError("cancelled", `${method} was cancelled`);
      try {
        return await channel.call(method, params, signal, onData);
      } catch (error) {
        if (!(error instanceof DaemonLost)) throw error;
        const repeatable = this.#repeatable.includes(method);
        // A stream cannot start over, since part of it may have been delivered.
        if (retried || onData || !repeatable) throw lostDuring(method, repeatable);
      }
    }
  }

  async close() {
    this.#closed = true;
    (await this.#channel?.catch(() => undefined))?.close();
  }

  async #connect() {
    try {
      const { stdout, stderr } = await this.#start();
      if (stderr) this.#onNotice?.(stderr.trim());
      const path = stdout.replace(/\n$/, "");
      await requireOwn(path);
      const socket = createConnection(path);
      await once(socket, "connect");
      return new Channel(socket, this.#hello, {
        onHello: ({ repeatable = [] }) => (this.#repeatable = repeatable),
        onClose: () => (this.#channel = undefined),
        onPrompt: this.#onPrompt,
      });
    } catch (error) {
      this.#channel = undefined;
      const reason = error.stderr?.trim().replace(/^farhand: /, "") || error.message;
      const setup = `farhand setup ${this.#hello.kind}`;
      const advice = error.syscall?.startsWith("spawn") ? `; run \`${setup}\` again` : "";
      throw new FarhandError("config", `cannot reach the farhand daemon: ${reason}${advice}`);
    }
  }

  /** The command also replaces a daemon that an upgrade has outdated. */
  async #start() {
    if (this.#closed) throw new Error("the session has ended");
    const [program, ...leading] = this.#command;
    return promisify(execFile)(program, [...leading, "daemon", "--start"]);
  }
}

// Node cannot get a peer's uid, so this checks that no other user could replace the socket.
async function requireOwn(path) {
  const [socket, directory] = await Promise.all([stat(path), stat(dirname(path))]);
  if (socket.uid !== process.getuid() || directory.uid !== socket.uid || directory.mode & 0o022) {
    throw new Error(`${path} must be yours, in a directory that you alone can write to`);
  }
}

function lostDuring(method, repeatable) {
  const stopped = `the daemon stopped during ${method}`;
  return repeatable
    ? new FarhandError("unreachable", `${stopped}; try again`)
    : new FarhandError("outcome_unknown", `${stopped}, which may or may not have happened`);
}

/** One connection, with its calls in flight. */
class Channel {
  #socket;
  #calls = new Map();
  #lastId = HELLO_ID;
  #refusal;
  #onPrompt;

  constructor(socket, hello, { onHello, onClose, onPrompt }) {
    this.#socket = socket;
    this.#onPrompt = onPrompt;
    const decoder = new Decoder();
    socket.on("data", (chunk) => {
      try {
        for (const message of decoder.feed(chunk)) this.#receive(message);
      } catch (error) {
        socket.destroy(error); // left uncaught, it would end the program
      }
    });
    socket.on("error", () => {}); // `close` follows
    socket.on("close", () => {
      onClose();
      for (const call of this.#calls.values()) call.reject(this.#refusal ?? new DaemonLost());
    });
    this.#calls.set(HELLO_ID, { resolve: onHello, reject() {} });
    this.#send(HELLO_ID, "hello", hello);
  }

  async call(method, params, signal, onData) {
    const id = ++this.#lastId;
    const cancel = () => this.#send(++this.#lastId, "cancel", { id });
    signal?.addEventListener("abort", cancel);
    try {
      return await new Promise((resolve, reject) => {
        this.#calls.set(id, { resolve, reject, onData });
        this.#send(id, method, params);
      });
    } finally {
      this.#calls.delete(id);
      signal?.removeEventListener("abort", cancel);
    }
  }

  close() {
    this.#socket.destroy();
  }

  #send(id, method, params) {
    const request = encode([REQUEST, id, method, [params]]);
    if (request.length > MAX_MESSAGE_BYTES) {
      const sizes = `${request.length} bytes is over the limit of ${MAX_MESSAGE_BYTES}`;
      throw new FarhandError("too_large", `a request of ${sizes}`);
    }
    this.#socket.write(request);
  }

  async #answer(fields) {
    const text = await Promise.resolve(this.#onPrompt?.(fields)).catch(() => undefined);
    if (fields.prompt !== null)
      this.#send(++this.#lastId, "answer", { prompt: fields.prompt, text });
  }

  #receive([kind, ...rest]) {
    if (kind !== REPLY) {
      const [method, [fields]] = rest;
      if (method === "data") this.#calls.get(fields.id)?.onData?.(fields);
      if (method === "prompt") this.#answer(fields);
      return;
    }
    const [id, error, result] = rest;
    const failure = error && new FarhandError(error.code, error.message, error);
    if (failure && id === HELLO_ID) {
      this.#refusal = failure;
      this.close();
    } else if (failure) {
      this.#calls.get(id)?.reject(failure);
    } else {
      this.#calls.get(id)?.resolve(result);
    }
  }
}
