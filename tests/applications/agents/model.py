"""A scripted model on loopback, in the four wire formats that the agents speak."""

import inspect
import itertools
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DELEGATED = "Help me with this"
_DELEGATION = "delegates_"  # starts the id of that call, which only the parent's requests have
_USAGE = {"input_tokens": 1, "output_tokens": 1}
_numbers = itertools.count()


@dataclass
class Call:
    """`arguments` is text for a tool that takes free text, as Codex's `exec` does."""

    name: str
    arguments: dict | str
    namespace: str | None = None


def strings_in(value):
    """All the text in a piece of JSON."""
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key != "type"]
    if isinstance(value, list):
        return "\n".join(filter(None, map(strings_in, value)))
    return value if isinstance(value, str) else ""


def _named_events(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Messages:
    """Anthropic's."""

    def tools(self, request):
        return [tool["name"] for tool in request.get("tools", [])]

    def results(self, request):
        contents = [m["content"] for m in request["messages"] if isinstance(m["content"], list)]
        blocks = itertools.chain(*contents)
        return [strings_in(b.get("content")) for b in blocks if b["type"] == "tool_result"]

    def answer(self, call, key):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
        if call:
            block = {"type": "tool_use", "id": f"toolu_{key}", "name": call.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        message = {"id": key, "type": "message", "role": "assistant", "model": "m", "content": []}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        return _named_events(
            {"type": "message_start", "message": message | {"usage": _USAGE}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": _USAGE},
            {"type": "message_stop"},
        )


class Responses:
    """OpenAI's newer one."""

    def tools(self, request):
        offered = [t for part in (request, *request["input"]) for t in part.get("tools") or []]
        inner = (each for tool in offered for each in tool.get("tools", [tool]))
        return [tool.get("name", tool["type"]) for tool in inner]

    def results(self, request):
        items = request["input"]
        return [strings_in(i["output"]) for i in items if i.get("type", "").endswith("call_output")]

    def answer(self, call, key):
        text = {"type": "output_text", "text": "done"}
        item = {"type": "message", "role": "assistant", "content": [text]}
        if call and isinstance(call.arguments, str):
            item = {"type": "custom_tool_call", "input": call.arguments}
        elif call:
            item = {"type": "function_call", "arguments": json.dumps(call.arguments)}
        if call:
            item |= {"name": call.name, "namespace": call.namespace, "call_id": key}
        return _named_events(
            {"type": "response.created", "response": {"id": key}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": key}},
        )


class ChatCompletions:
    """OpenAI's older one."""

    def tools(self, request):
        return [tool["function"]["name"] for tool in request.get("tools", [])]

    def results(self, request):
        return [strings_in(m["content"]) for m in request["messages"] if m["role"] == "tool"]

    def answer(self, call, key):
        delta = {"role": "assistant", "content": "done"}
        if call:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            made = {"index": 0, "id": key, "type": "function", "function": function}
            delta = {"role": "assistant", "tool_calls": [made]}
        end = {"delta": {}, "finish_reason": "tool_calls" if call else "stop"}
        events = [json.dumps({"choices": [{"index": 0, **c}]}) for c in ({"delta": delta}, end)]
        return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


class GenerateContent:
    """Google's."""

    def tools(self, request):
        groups = request.get("tools", [])
        return [tool["name"] for group in groups for tool in group.get("functionDeclarations", [])]

    def results(self, request):
        parts = (part for content in request["contents"] for part in content["parts"])
        answers = (part["functionResponse"] for part in parts if "functionResponse" in part)
        return [strings_in(answer["response"]) for answer in answers]

    def answer(self, call, key):
        part = {"text": "done"}
        if call:
            part = {"functionCall": {"id": key, "name": call.name, "args": call.arguments}}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return f"data: {json.dumps({'candidates': [candidate]})}\n\n"


class Model:
    """Plays a generator, which yields each `Call` and is sent its result as the model received it.

    A conversation whose prompt is `DELEGATED` is a sub-agent's, and gets the script `helper`.
    `requests` holds those that offered any tools; the others ask for a title or the like.
    """

    def __init__(self, wire):
        self.wire = wire
        self.helper = None
        self.play(call for call in ())
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                counts = "count" in self.path
                body = (json.dumps(_USAGE) if counts else answer(request)).encode()
                self.send_response(200)
                kind = "application/json" if counts else "text/event-stream"
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def play(self, script):
        self._script, self._failure, self._finished = script, None, False
        self.requests = []

    def check(self):
        """Raise what the script raised, and fail unless it came to its end."""
        if self._failure:
            raise self._failure
        assert self._finished, f"the agent stopped after {len(self.requests)} requests"

    @property
    def tools(self):
        return self.wire.tools(self.requests[-1])

    @property
    def received(self):
        """All the text of the latest request."""
        return strings_in(self.requests[-1])

    def _answer(self, request):
        call = self._next_call(request) if self.wire.tools(request) else None
        delegates = call and DELEGATED in str(call.arguments)
        return self.wire.answer(call, f"{_DELEGATION if delegates else 'call'}{next(_numbers)}")

    def _next_call(self, request):
        self.requests.append(request)
        results = self.wire.results(request)
        delegated = DELEGATED in json.dumps(request) and _DELEGATION not in json.dumps(request)
        script = self.helper if delegated else self._script
        try:
            begun = inspect.getgeneratorstate(script) != inspect.GEN_CREATED
            return script.send(results[-1] if begun and results else None)
        except StopIteration:
            self._finished |= not delegated
        except Exception as error:  # An error status would only make the agent try again.
            self._failure = error
        return None
