import random
import subprocess

from farhand.worker.contract.shell_syntax import ENTER, LEAVE, Script
from farhand.worker.policy.expansion import expand, unquote
from tests.support.programs import program


def test_words_are_those_that_bash_gives(tmp_path):
    draw = random.Random(11)
    pieces = ["a", "-b", " ", "\t", "' ;|'", "'\"'", '"\'\n"', '"\\$\\a"', "\\ ", "\\;", "a\\\nb"]
    pieces += ["''", "${v}", '"$v/"', "{c,d}", "'{c,d}'", "a#", " 2>&1 ", " </dev/null ", "é"]
    texts = ["x" + "".join(draw.choices(pieces, k=draw.randint(1, 7))) for _ in range(500)]
    script = "v=value\n" + "".join(f"printf '%s\\2' {text}\nprintf '\\0'\n" for text in texts)
    done = subprocess.run([program("bash"), "-c", script], capture_output=True, cwd=tmp_path)
    outputs = done.stdout.decode().split("\0")[:-1]
    for text, printed in zip(texts, outputs, strict=True):
        (command,) = Script(text).steps
        words = [value for word in command.words for value in expand(word, {"v": ["value"]})]
        assert list(map(unquote, words)) == printed.split("\2")[:-1], text


def test_any_text_is_read_to_its_end_with_its_subshells_closed():
    draw = random.Random(12)
    pieces = [*"\"'\\ <>|&;()`{}$#-\n\0\t2E", "<<", "<<E", "$(", "$((", "))", "${", "$'"]
    for _ in range(5000):
        text = "".join(draw.choices(pieces, k=draw.randint(0, 30)))
        script, depth = Script(text), 0
        for step in script.steps:
            depth += (step == ENTER) - (step == LEAVE)
            assert depth >= 0
        assert (depth, script.end) == (0, len(text))
        assert all(0 <= start <= end <= len(text) for start, end in script.bodies)
