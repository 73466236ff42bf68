"""The manual's code is run, its output is compared, and its references are checked against the product."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import certune as ct
from certune import estimators
from certune._cli import _application

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(_application()).commands
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?(?:e[+-]?\d+)?")


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def certune_commands(script):
    """The arguments of each call of certune. Other lines install or test, which test_packaging.py and CI do."""
    demo = re.search(r"^demo:.*\n((?:\t.*\n)+)", read("Makefile"), re.MULTILINE)[1]
    script = re.sub(r"(?m)^make demo\b.*", lambda _: demo, script)
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words and Path(words[0]).name == "certune"]


def is_printed(line, output):
    """The same words, and numbers within 2%, since a search may end a little differently on another machine."""
    words = re.escape("\0".join(NUMBER.split(" ".join(line.split())))).replace("\0", f"({NUMBER.pattern})")
    shown = [float(number.replace(",", "")) for number in NUMBER.findall(line)]
    return any(
        [float(number.replace(",", "")) for number in found.groups()] == pytest.approx(shown, rel=0.02)
        for found in re.finditer(words, " ".join(output.split()))
    )


def test_the_comparison_of_output_can_fail():
    assert is_printed("at most  1,224.6.", "It is\nat most 1,225.1. More")
    assert not is_printed("at most 224.6.", "at most 254.6.")
    assert not is_printed("at least 224.6.", "at most 224.6.")


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorial.md", "docs/estimators.md", "docs/objectives.md"]
)
def test_a_pages_code_runs_and_prints_what_it_shows(page, run, capsys, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, output, ran = {}, "", 0
    for language, code in BLOCK.findall(read(page)):
        if language == "toml" and (name := re.match(r"# (\S+\.toml)\n", code)):
            Path(name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page, "exec"), names)
            output, ran = output + capsys.readouterr().out, ran + 1
        elif language in ("sh", "bash"):
            for arguments in certune_commands(code):
                outcome = run(*arguments)
                assert outcome.status == 0, outcome.err
                output, ran = output + outcome.out, ran + 1
        elif language == "text":
            assert [
                line for line in code.splitlines() if "…" not in line and not is_printed(line, output)
            ] == []
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_command_reference_has_the_flags_that_exist():
    main = [each for name, each in COMMANDS.items() if name not in ("plan", "bounds", "shatter", "exact")]
    flags = {(each.secondary_opts or each.opts)[0] for command in main for each in command.params}
    flags = {flag for flag in flags if flag.startswith("--")}
    flags |= {"--help", "--version", "--install-completion", "--show-completion"}
    assert set(re.findall(r"(?<![-\w])--[a-z][a-z-]*", read("docs/command.md"))) == flags
    assert [name for name in COMMANDS if f"certune {name}" not in read("docs/command.md")] == []


def test_the_python_references_have_every_public_name():
    for page, module in (("docs/python.md", ct), ("docs/estimators.md", estimators)):
        assert set(module.__all__) - set(re.findall(r"\w+", read(page))) == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_is_plain_when_piped(name, run):
    outcome = run(name, "--help")
    after_usage = " ".join(outcome.out.partition("\n")[2].split())
    assert f": certune {name} " in after_usage
    assert (outcome.status, "\x1b" in outcome.out) == (0, False)


def test_a_shell_can_complete_a_flag(run, monkeypatch):
    monkeypatch.setenv("_CERTUNE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "certune tune --config none.toml --hold")
    monkeypatch.setenv("COMP_CWORD", "4")
    assert run().out.split() == ["--holdout"]
