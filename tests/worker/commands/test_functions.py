"""Functions and aliases from start-up files, with the real micromamba and Lmod."""

import pytest

from farhand.worker.commands.functions import command_names
from tests.support.box import Box
from tests.support.programs import TOOLS, program

START_UP = """
export MAMBA_ROOT_PREFIX=~/mamba
eval "$({micromamba} shell hook --shell {shell})"
export MODULEPATH=~/modules
. {tools}/shell-functions/lmod/lmod/init/{shell}
VERSIONS=(old new) PRIVATE=unexported
alias say='echo said' rm='rm -i'
_nvm_use() {{ export PATH="$HOME/$1:$PATH"; say "${{VERSIONS[@]}}" $PRIVATE; }}
nvm() {{ "_nvm_$1" "$2"; }}
enter() {{ cd "$1" && unset GONE; cat; return 7; }}
export GONE=here
"""
OPTIONS = {
    "bash": "shopt -s extglob\nkind() { case $1 in +([0-9])) echo number;; esac; }",
    "zsh": "autoload compinit; compinit -u; setopt extended_glob\n"
    "kind() { [[ $1 == [0-9]## ]] && print number }",
}


@pytest.fixture(scope="module", params=["bash", "zsh"])
def host(request, shared_sandbox):
    shell = request.param
    text = START_UP.format(micromamba=program("micromamba"), shell=shell, tools=TOOLS)
    files = {
        ".profile" if shell == "bash" else ".zshrc": text + OPTIONS[shell],
        ".bashrc": "echo chatter",
        "mamba/envs/work/conda-meta/history": "",
        "modules/tool/1.lua": 'setenv("TOOL", "it\'s loaded")',
    }
    return Box(shared_sandbox, shell, files, shell=program(shell))


def test_micromamba_activates_an_environment(host):
    command = "micromamba activate work && echo $CONDA_PREFIX ${PATH%%:*}"
    prefix = host.home / "mamba/envs/work"
    assert host.output(command) == host.job_output(command) == f"{prefix} {prefix}/bin"


def test_a_module_loads_and_unloads(host):
    command = 'module load tool\necho "$TOOL"; ml -tool; echo "${TOOL-unset}"'
    assert host.output(command) == host.job_output(command) == "it's loaded\nunset"


def test_a_function_has_its_variables_aliases_and_options(host):
    assert host.output("nvm use v1; echo ${PATH%%:*}") == f"said old new unexported\n{host.home}/v1"
    assert host.output("kind 42; say it") == "number\nsaid it"
    result = host.call("bash", command="nvm use v1", env={"PRIVATE": "given"})
    assert result["stdout"] == "said old new given\n"


def test_a_function_has_input_a_status_and_effects(host):
    result = host.call("bash", command='enter /usr; echo " $? $PWD ${GONE-unset} $#"', stdin="in")
    assert result["stdout"] == "in 7 /usr unset 0\n"


def test_a_sourced_file_may_use_functions(host):
    host.append("setup.sh", "kind 1")
    assert host.output(". ./setup.sh") == "number"


def test_an_alias_never_hides_a_program(host):
    assert host.output("kind 1; touch victim\nrm victim; test ! -e victim") == "number"


def test_definitions_reach_neither_children_nor_commands_that_use_none(host):
    assert host.output("kind 1; env | grep -c unexporte[d]; true") == "number\n0"
    assert host.output("echo nvm $PRIVATE; compgen -A function nv; true") == "nvm"


@pytest.mark.parametrize("host", ["bash"], indirect=True)
def test_a_jobs_children_get_exported_functions(host):
    host.append("run.sh", 'module load tool; echo "$TOOL"')
    assert host.job_output("bash run.sh") == "it's loaded"


def test_local_has_functions_too(sandbox):
    (sandbox.home / ".profile").write_text("export V=profile; greet() { echo hello $V; }\n")
    done = sandbox.run("bash", "greet", env={"SHELL": program("bash"), "V": "caller"})
    assert done.stdout == b"hello caller\n"


@pytest.mark.parametrize(
    ("shell", "file", "text"),
    [
        ("fish", ".config/fish/config.fish", "function greet; echo hello; end"),
        ("tcsh", ".cshrc", "alias greet echo hello"),
    ],
)
def test_another_shells_function_is_named_with_a_way_to_run_it(shared_sandbox, shell, file, text):
    files = {file: text, ".local/share/fish/generated_completions/none": ""}
    host = Box(shared_sandbox, shell, files, shell=program(shell))
    assert f"`{program(shell)} -ic 'COMMAND'`" in host.call("bash", command="greet")["stderr"]
    assert "hello" in host.call("bash", command=f"{shell} -ic greet")["stdout"]


@pytest.mark.parametrize(
    "command",
    [
        "f",
        "a&&f",
        "A='b c' f",
        "if ! f; then :; fi",
        "x=$(f)",
        'eval "f x"',
        "f>out",
        "type -t f",
        'A="$HOME"/b f',
        "A=${HOME}/b B=$(pwd)/c f",
        "A=b\\ c \\\n  f",
        "2>&1 f",
        "> out f",
    ],
)
def test_a_name_is_found_wherever_a_command_can_stand(command):
    assert "f" in command_names(command)


def test_an_argument_is_not_taken_for_a_name():
    assert "f" not in command_names("A=b\ngrep f file | sort")
