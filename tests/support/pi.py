"""The real pi, with a private config and a scripted model on loopback.

with Pi(sandbox) as pi:
    pi.install()
    run = pi.run([call("read", path="notes")], "--ssh-host", "box")
    assert run.results[0].text.startswith("hello")
"""

import json
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.isolation import require_loopback_only
from tests.support.programs import program
from tests.support.sandbox import FARHAND


def call(tool, /, **arguments):
    return {"name": tool, "arguments": json.dumps(arguments)}


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


class ScriptedModel:
    """Answers each request with the script's next step, and with "done" once there is none.

    A step is a `call`, a list of calls to make at once, or a function. A function gets the texts of
    all results so far, and returns a step, or None to go on to the next. A generator will do as a
    script. `requests` holds all that the model was sent.
    """

    def __init__(self):
        self.play([])
        model = self

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = model._answer(request).encode()
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def play(self, script):
        self._steps = iter(script)
        self.requests = []
        self.call_ids = []
        self.failure = None

    def _next_calls(self, request):
        results = [text_of(m) for m in request["messages"] if m["role"] == "tool"]
        try:
            for step in self._steps:
                if calls := step(results) if callable(step) else step:
                    return calls if isinstance(calls, list) else [calls]
        except Exception as error:  # Raised in the test, and not retried by pi.
            self.failure = error
        return []

    def _answer(self, request):
        self.requests.append(request)
        calls = []
        for index, function in enumerate(self._next_calls(request)):
            call_id = f"call{len(self.call_ids)}"
            self.call_ids.append(call_id)
            calls.append({"index": index, "id": call_id, "type": "function", "function": function})
        delta = {"role": "assistant"} | ({"tool_calls": calls} if calls else {"content": "done"})
        end = {"delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
        events = [json.dumps({"choices": [{"index": 0, **c}]}) for c in ({"delta": delta}, end)]
        return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


@dataclass
class Result:
    text: str  # As the model received it.
    failed: bool
    whole: dict  # As the tool returned it.


class Run:
    """`results` are in the order of the script's calls."""

    def __init__(self, model, events, stderr=""):
        if model.failure:
            raise model.failure
        self.requests, self.events, self.stderr = model.requests, events, stderr
        self.messages = self.requests[-1]["messages"] if self.requests else []
        sent = {m["tool_call_id"]: text_of(m) for m in self.messages if m["role"] == "tool"}
        ends = {e["toolCallId"]: e for e in events if e["type"] == "tool_execution_end"}
        self.results = [
            Result(sent.get(key), ends[key]["isError"], ends[key]["result"])
            for key in model.call_ids
        ]

    @property
    def system_prompt(self):
        return text_of(self.messages[0])

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[0]["tools"]}


class Pi:
    """One agent directory and one model, for one run at a time."""

    def __init__(self, sandbox):
        require_loopback_only()
        self._sandbox = sandbox
        self.model = ScriptedModel()
        self.directory = sandbox.new_directory("pi")
        self.env = {
            "PI_CODING_AGENT_DIR": self.directory,
            "PI_OFFLINE": "1",
            "PI_SKIP_VERSION_CHECK": "1",
        }
        provider = {"baseUrl": self.model.url, "api": "openai-completions", "apiKey": "x"}
        provider["models"] = [{"id": "m", "input": ["text", "image"]}]
        self.configure("models.json", providers={"mock": provider})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.model.close()

    def configure(self, file, /, **content):
        (self.directory / file).write_text(json.dumps(content))

    def install(self, farhand=(FARHAND,)):
        self._sandbox.execute(*farhand, "setup", "pi", env=self.env, check=True)

    def command(self, *flags):
        model = ["--provider", "mock", "--model", "m"]
        return [program("pi"), "--offline", "--no-session", *model, *map(str, flags)]

    def run(self, script, *flags, prompt="go", env=None, cwd=None, timeout=120):
        """Play a script to its end."""
        self.model.play(script)
        command = self.command("--mode", "json", *flags, prompt)
        done = self._sandbox.execute(
            *command, env=self.env | (env or {}), cwd=cwd, check=True, timeout=timeout
        )
        events = [json.loads(line) for line in done.stdout.splitlines()]
        return Run(self.model, events, done.stderr.decode())

    def converse(self, *flags, env=None, cwd=None):
        """A pi that stays open, for slash commands, the footer and aborts."""
        process = subprocess.Popen(
            self.command("--mode", "rpc", *flags),
            env=self._sandbox.environment(self.env | (env or {})),
            cwd=cwd or self._sandbox.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        return Conversation(process, self.model)


class Conversation:
    def __init__(self, process, model):
        self._process = process
        self._model = model
        self.events = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=30)
        finally:
            self._process.kill()

    def send(self, kind, **fields):
        self._process.stdin.write(json.dumps({"type": kind, **fields}).encode() + b"\n")
        self._process.stdin.flush()

    def until(self, kind):
        """Read events up to one of this type, and return all of those."""
        start = len(self.events)
        for line in self._process.stdout:
            self.events.append(json.loads(line))
            if self.events[-1]["type"] == kind:
                return self.events[start:]
        raise AssertionError(f"pi ended before {kind}: {self.events[start:]}")

    def command(self, text):
        """Type something that reaches no model, and return the last notification that it caused."""
        self.send("prompt", message=text)
        return [e["message"] for e in self.until("response") if e.get("method") == "notify"][-1]

    def run(self, script, prompt="go"):
        self._model.play(script)
        self.send("prompt", message=prompt)
        return Run(self._model, self.until("agent_settled"))

    @property
    def footer(self):
        return [e.get("statusText") for e in self.events if e.get("method") == "setStatus"][-1]
