"""Each real agent does one whole task on a host, and the user then reviews and undoes it."""

import re

PATCH = """\
--- a/calc.py
+++ b/calc.py
@@ -1,2 +1,2 @@
 def add(a, b):
-    return a - b
+    return a + b
--- /dev/null
+++ b/NEWS
@@ -0,0 +1 @@
+add adds
"""


def contents(project):
    return {path.name: path.read_text() for path in project.files.iterdir() if path.is_file()}


def task(agent, project):
    call, before, place = agent.call, contents(project), f"web1:{project.path}"

    page = yield from call("read", path="calc.py")
    assert "2→    return a - b" in page and f"[{place}/calc.py" in page
    assert "calc.py:1: def add" in (yield from call("grep", pattern="def add"))

    assert "NEWS" in (yield from call("patch", diff=PATCH))
    assert "a + b" in contents(project)["calc.py"] and contents(project)["NEWS"] == "add adds\n"
    tested = yield from call("bash", command="python3 -B check.py && hostname | tee tested-on")
    assert "passed\nweb1\n" in tested and "Exit code 0" in tested

    debugger = "python3 -B -m pdb -c 'break calc.py:2' -c continue check.py"
    yield from call("job", action="start", job="debug", tty=True, command=debugger)
    yield from call("job", action="wait", job="debug", pattern="-> return", timeout=30)
    question = "p a * 7, __import__('os').uname().nodename"
    answer = yield from call("job", action="send", job="debug", text=question, pattern="14")
    assert "(14, 'web1')" in answer
    yield from call("job", action="kill", job="debug")

    # A long failure keeps its end and its status, which is what agents cut off.
    failure = yield from call("bash", command="seq 100000; echo The cause >&2; exit 3")
    failure = failure.replace("\\n", "\n")  # Gemini passes an error on as JSON.
    assert "100000\nThe cause" in failure and "Exit code 3" in failure
    assert "truncated" not in failure
    refusal = yield from call("patch", diff=PATCH.replace("a - b", "a / b"))
    assert "calc.py" in refusal and re.search(r"\[(no_match|exists)\]", refusal)
    assert "a + b" in contents(project)["calc.py"]

    assert "calc.py" in (yield from call("undo"))
    assert contents(project) == before | {"tested-on": "web1\n"}
    assert "add is wrong" in (yield from call("bash", command="python3 -B check.py"))
    edit = dict(zip(agent.edit_keys, ["a - b", "b + a"], strict=True))
    assert "b + a" in (yield from call("edit", path="calc.py", edits=[edit]))
    yield from call("write", path="/srv/elsewhere", content="outside\n")


def test_read_search_patch_test_debug_fail_and_undo(sandbox, agent, project):
    before = contents(project)
    report = agent.run(project, task(agent, project)).stderr.decode()

    local_names = {path.name for path in sandbox.home.rglob("*")}
    assert not local_names & {"calc.py", "NEWS", "tested-on", "elsewhere"}
    assert f"2 files changed in {project.target}\n" in report
    assert re.search(r"tested-on.*Review:.*/srv/elsewhere", report, re.DOTALL)
    review, _ = re.findall(r"^Review: +(.*)", report, re.MULTILINE)
    assert b"+    return b + a\n" in sandbox.execute("sh", "-c", review).stdout
    for undo in re.findall(r"^Undo: +(.*)", report, re.MULTILINE):
        sandbox.execute("sh", "-c", undo, check=True)
    assert contents(project) == before
    assert not project.host.namespace.path("/srv/elsewhere").exists()
