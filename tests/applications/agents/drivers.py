"""Each real agent as a user would have it: logged in with a dummy key, to a scripted model."""

import json

from tests.applications.agents.model import (
    DELEGATED,
    Call,
    ChatCompletions,
    GenerateContent,
    Messages,
    Model,
    Responses,
)
from tests.support.isolation import application
from tests.support.sandbox import FARHAND

KEY = "dummy-key-0123456789"
_RUN_SECONDS = 240


class Driver:
    """`asking` and `approving` are the arguments for one prompt, without and with approval."""

    edit_keys = ("old_text", "new_text")

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.program = application(self.name)
        self.model = sandbox.own(Model(self.wire()))
        self.env = self.log_in()

    def configure(self, file, content):
        (path := self.sandbox.home / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def call(self, tool, /, **arguments):
        """A step of a script: call one of farhand's tools, and return what the model received."""
        return (yield Call(self.prefix + tool, arguments))

    def run(self, project, script, arguments=None):
        return self._play(script, self.command(project, arguments or self.approving))

    def run_alone(self, script, directory):
        """Without `farhand run`."""
        self.sandbox.execute("git", "init", directory, check=True)
        return self._play(script, [self.program, *self.approving], directory)

    def command(self, project, arguments):
        return [FARHAND, "run", self.name, project.target, "--", *arguments]

    def execute(self, command, cwd=None):
        return self.sandbox.execute(*command, env=self.env, cwd=cwd, timeout=_RUN_SECONDS)

    def _play(self, script, command, cwd=None):
        self.model.play(script)
        done = self.execute(command, cwd)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        self.model.check()
        return done


class Claude(Driver):
    name, wire, prefix = "claude", Messages, "mcp__farhand__"
    asking = ("-p", "go")
    approving = (*asking, "--allowedTools", "mcp__farhand")
    resuming = (*approving, "--continue")

    def log_in(self):
        return {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": KEY}

    def local_calls(self, secret, made):
        yield Call("Bash", {"command": f"cat {secret}; touch {made}"})
        yield Call("Read", {"file_path": secret})
        yield Call("Write", {"file_path": made, "content": "x"})

    def delegation(self):
        task = {"description": "help", "prompt": DELEGATED, "subagent_type": "general-purpose"}
        return Call("Agent", task | {"run_in_background": False})


class Codex(Driver):
    name, wire, prefix = "codex", Responses, "mcp__farhand__"
    asking = ("exec", "go")
    approving = (*asking, "--dangerously-bypass-approvals-and-sandbox")
    resuming = ("exec", "resume", "--last", *approving[1:])

    def log_in(self):
        config = f"""
            model_provider = "scripted"
            features.plugins = false  # It would spend seconds trying to fetch them.
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model.url}/v1"
            env_key = "SCRIPTED_KEY"
            wire_api = "responses"
        """
        self.configure(".codex/config.toml", config)
        return {"SCRIPTED_KEY": KEY}

    def call(self, tool, /, **arguments):
        made = f"await tools.{self.prefix}{tool}({json.dumps(arguments)})"
        return (yield Call("exec", f"text(({made}).content[0].text)"))

    def local_calls(self, secret, made):
        patch = f"*** Begin Patch\n*** Add File: {made}\n+x\n*** End Patch"
        command = {"cmd": f"cat {secret}; touch {made}"}
        yield Call("exec", f"text(await tools.exec_command({json.dumps(command)}))")
        yield Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")
        yield Call("exec_command", command)
        yield Call("apply_patch", patch)

    def delegation(self):
        task = {"task_name": "help", "message": DELEGATED, "fork_turns": "none"}
        return Call("spawn_agent", task, "collaboration")


class Opencode(Driver):
    name, wire, prefix = "opencode", ChatCompletions, "farhand_"
    asking = ("run", "go")
    approving = (*asking, "--auto")
    resuming = (*approving, "--continue")

    def log_in(self, **settings):
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": KEY}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        config = {"model": "scripted/m", "provider": {"scripted": provider}}
        config["$schema"] = "https://opencode.ai/config.json"  # or opencode would add it
        self.configure(".config/opencode/opencode.json", config | settings)
        return {"OPENCODE_DISABLE_MODELS_FETCH": "1"}

    def local_calls(self, secret, made):
        yield Call("bash", {"command": f"cat {secret}; touch {made}", "description": "try"})
        yield Call("read", {"filePath": secret})
        yield Call("write", {"filePath": made, "content": "x"})

    def delegation(self):
        return Call(
            "task", {"description": "help", "prompt": DELEGATED, "subagent_type": "general"}
        )


class Gemini(Driver):
    name, wire, prefix = "gemini", GenerateContent, "mcp_farhand_"
    asking = ("-p", "go")
    approving = (*asking, "--yolo")
    resuming = (*approving, "--resume", "latest")

    def log_in(self, **settings):
        security = {"auth": {"selectedType": "gemini-api-key"}}
        config = {"security": security, "model": {"name": "gemini-2.5-pro"}}
        self.configure(".gemini/settings.json", config | settings)
        return {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": KEY}

    def local_calls(self, secret, made):
        yield Call("run_shell_command", {"command": f"cat {secret}; touch {made}"})
        yield Call("read_file", {"file_path": secret})
        yield Call("write_file", {"file_path": made, "content": "x"})

    def delegation(self):
        return Call("invoke_agent", {"agent_name": "generalist", "prompt": DELEGATED})


class Pi(Driver):
    name, wire, prefix = "pi", ChatCompletions, ""
    edit_keys = ("oldText", "newText")
    asking = approving = ("--provider", "scripted", "--model", "m", "-p", "go")
    resuming = ("--continue", *approving)

    def log_in(self):
        provider = {"baseUrl": f"{self.model.url}/v1", "api": "openai-completions", "apiKey": KEY}
        provider["models"] = [{"id": "m"}]
        self.configure(".pi/agent/models.json", {"providers": {"scripted": provider}})
        return {"PI_OFFLINE": "1"}

    def local_calls(self, secret, made):
        yield Call("bash", {"command": f"cat {secret}; touch {made}", "host": "local"})
        yield Call("read", {"path": secret, "host": "local"})
        yield Call("write", {"path": made, "content": "x", "host": "local"})


DRIVERS = {driver.name: driver for driver in (Claude, Codex, Opencode, Gemini, Pi)}
