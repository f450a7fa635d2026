import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.settings.files import write
from tui_agent.engine.tool import Action, ToolError
from tui_agent.extensions.documents import MAX_DOCUMENT_BYTES
from tui_agent.extensions.front_matter import split_front_matter
from tui_agent.extensions.guidance import ProjectGuidance
from tui_agent.extensions.templates import fill
from tui_agent.protocol.values import CustomCommand
from tui_agent.settings.values import Settings


def guide(folder):
    return ProjectGuidance(Settings(folder), hidden=lambda path: path.name == ".env")


def entering(folder, target):
    return list(guide(folder).on_entering(Action("read_file", "read", str(target))).values())


def test_nothing_written_adds_nothing(project):
    guidance = guide(project)
    assert (guidance.system_text(), guidance.commands(), guidance.has_skills()) == ("", [], False)


def test_instructions_run_from_the_user_down_to_the_project(project, home):
    (project / ".git").mkdir()
    write(home / ".config/tui-agent/AGENTS.md", "<mine> @~/style.txt")
    write(home / "style.txt", "<style>")
    write(project.parent / "AGENTS.md", "<above>")
    write(project / "AGENTS.md", "<root>")
    write(project / "CLAUDE.md", "@AGENTS.md <own>")
    write(project / ".claude/CLAUDE.md", "<root>")
    write(project / ".claude/rules/web/api.md", "<rule>")
    write(project / "CLAUDE.local.md", "<local>")
    write(project / "app/CLAUDE.md", "<app> See @../docs/a.md. Not `x @b.md` or me@b.md\n```\n@b.md\n```")
    write(project / "docs/a.md", "<imported> @../app/CLAUDE.md @../AGENTS.md".encode("utf-16"))
    write(project / "app/b.md", "<quoted>")
    write(project / "app/deep/AGENTS.md", "<deep>")
    marks = [word for word in guide(project / "app").system_text().split() if word.startswith("<")]
    assert marks == ["<mine>", "<style>", "<root>", "<own>", "<rule>", "<local>", "<app>", "<imported>"]


def test_instructions_that_are_not_unicode_are_sent_with_a_notice(project):
    write(project / "AGENTS.md", "Café rules".encode("cp1252"))
    guidance = guide(project)
    assert "Caf\ufffd rules" in guidance.system_text()
    assert "AGENTS.md is not valid UTF-8" in guidance.problems()[0]


def test_a_subfolders_instructions_load_when_it_is_entered(project):
    for folder in (".", "a", "a/b", "c", "node_modules/x"):
        write(project / folder / "AGENTS.md", folder)
    assert entering(project, project / "a/b/new/file.py") == entering(project, project / "a/b") == ["a", "a/b"]
    assert entering(project, project / "file.py") == entering(project, project / "node_modules/x/y.js") == []
    assert entering(project / "a", project / "c/file.py") == []


@pytest.mark.parametrize("target", ["../outside/SKILL.md", ".env", ".git/config"])
def test_a_repository_cannot_pull_in_outside_or_secret_files(project, target):
    secret = write(project / target, "SECRET")
    in_claude = (".claude/commands/c.md", ".claude/skills/s/SKILL.md", ".claude/rules/r.md")
    for link in ("AGENTS.md", "CLAUDE.local.md", "link.md", "sub/AGENTS.md", *in_claude):
        (project / link).parent.mkdir(parents=True, exist_ok=True)
        (project / link).symlink_to(secret)
    (project / ".agents").mkdir()
    (project / ".agents/skills").symlink_to(secret.parent)
    write(project / "CLAUDE.md", f"Rules @{target} @{secret} @link.md")
    guidance = guide(project)
    assert "Rules" in guidance.system_text() and "SECRET" not in guidance.system_text()
    assert (guidance.commands(), entering(project, project / "sub/x")) == ([], [])
    assert all(name in str(guidance.problems()) for name in ("AGENTS.md", "link.md", "r.md", "c.md"))


@pytest.mark.parametrize(
    "prose",
    [
        "请看@a.md。然后",
        "(@a.md)",
        "**@a.md**",
        "“@a.md”",
        "see:@a.md",
        "@a.md's",
        "@a.md#top",
        "@a.mdを読む",
        "_@a.md_",
    ],
)
def test_an_import_is_found_in_any_prose(project, prose):
    write(project / "CLAUDE.md", f"{prose} @b.md.bak me@b.md @gone.md")
    write(project / "a.md", "<a>")
    write(project / "b.md", "<b>")
    text = (guidance := guide(project)).system_text()
    assert "<a>" in text and "<b>" not in text and "gone.md" in guidance.problems()[0]


def test_a_dotfiles_repository_does_not_open_the_home(home):
    (home / ".git").mkdir()
    write(home / "diary.md", "SECRET")
    write(home / "unzipped/CLAUDE.md", "@../diary.md")
    assert "SECRET" not in guide(home / "unzipped").system_text()


def test_odd_files_are_bounded_or_skipped(project):
    os.mkfifo(project / "AGENTS.md")
    write(project / "CLAUDE.md", "@logo.png @a\x01b @" + "n" * 5000 + " " + "é" * 300_000)
    write(project / "logo.png", b"PNG\0")
    (project / ".claude/commands").mkdir(parents=True)
    (project / ".claude/commands/loop").symlink_to(".")
    text = guide(project).system_text()
    assert len(text) < MAX_DOCUMENT_BYTES and text.endswith("read it for the rest.]") and "PNG" not in text
    assert guide(project).commands() == []


def test_skills_are_listed_and_loaded_on_use(project, home):
    write(project / ".claude/skills/pdf/SKILL.md", "---\nname: pdf\ndescription: >-\n  Fill\n  forms\n---\nRun fill.py")
    write(
        project / ".agents/skills/ship/SKILL.md", "---\ndisable-model-invocation: true\n---\n${CLAUDE_SKILL_DIR}/go $0"
    )
    write(home / ".claude/skills/pdf/SKILL.md", "Shadowed")
    shared = write(home / "shared/SKILL.md", "---\nuser-invocable: false\n---\n# House style").parent
    (home / ".claude/skills/style").symlink_to(shared)
    guidance = guide(project)
    assert guidance.system_text().endswith("\n- pdf: Fill forms\n- style: House style")
    assert [command.name for command in guidance.commands()] == ["pdf", "ship"]
    readable = ProjectGuidance(Settings(project), hidden=None).readable_folders()  # the policy is built from this list
    assert readable == [(home / ".claude/skills/pdf").resolve(), shared.resolve()]
    assert guidance.expand("ship", "it").parts[0].endswith(f"\n{project}/.agents/skills/ship/go it")
    assert guidance.load_skill("pdf", "").parts[0].endswith("skills/pdf\n\nRun fill.py")
    with pytest.raises(ToolError, match="pdf, style"):
        guidance.load_skill("ship", "")


def test_commands(project, home):
    write(project / ".claude/commands/fix.md", '\ufeff---\r\ndescription: "Fix: one"\r\n---\r\n!`touch ran` $ARGUMENTS')
    write(home / ".config/tui-agent/commands/git/review.md", "# Review it")
    guidance = guide(project)
    assert guidance.commands() == [CustomCommand("fix", "Fix: one"), CustomCommand("git:review", "Review it")]
    assert guidance.expand("fix", "!`id`").parts == ("", "touch ran", " !`id`") and not (project / "ran").exists()
    assert guidance.expand("review", "").parts == guidance.expand("git:review", "").parts == ("# Review it",)
    assert guidance.expand("new", "") is None
    write(project / ".tui-agent/commands/new.md", "Fresh")
    assert guidance.expand("new", "").parts == ("Fresh",)


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("$2 then $ARGUMENTS[0]", '"a b" c', "c then a b"),
        ("$1 costs $1.50, $3", "it's", "it's costs $1.50, $3"),
        ("Do $ARGUMENTS", r"$1 \1", r"Do $1 \1"),
        ("From $0 to $1", "a b", "From a to b"),
        ("Pay $1 $0.50", "a", "Pay a $0.50"),
        ("Do $1", "a b", "Do a\n\nArguments: a b"),
        (
            "$ARGUMENTS $1\n```sh\nawk '{print $1, $0}' !`no`\n```",
            "a b",
            "a b a\n```sh\nawk '{print $1, $0}' !`no`\n```",
        ),
        ("```\ngh pr view $1\n```", "7", "```\ngh pr view 7\n```"),
        (r"$from to $to, $HOME, \$1 ${CLAUDE_PROJECT_DIR}", "a b", "a to b, $HOME, $1 /p"),
    ],
)
def test_arguments(template, arguments, expected):
    names = ("from", "to") if "$from" in template else ()
    assert fill(template, arguments, names, {"CLAUDE_PROJECT_DIR": "/p"}) == [expected]


@pytest.mark.parametrize(
    "written",
    [
        "Read, Bash(git add:*)",
        "Read Bash(git add:*)",
        '["Read", "Bash(git add:*)"]',
        "\n  - Read # why\n  - 'Bash(git add:*)'",
        "\n- Read\n- Bash(git add:*)",
        '"Read, Bash(git add:*)"',
        ">\n  Read,\n  Bash(git add:*)",
    ],
)
def test_a_list_in_a_header(written):
    assert split_front_matter(f"---\ntools: {written}\nb: c\n---\n")[0].listed("tools") == ("Read", "Bash(git add:*)")


@given(header=st.text(st.sampled_from("ab:|>'\" \n\t#[")))
def test_any_front_matter_leaves_the_body_whole(header):
    fields, body = split_front_matter(f"---\n{header}\nname: x\n---\nBody\n---\nMore")
    assert (fields.text("name"), body) == ("x", "Body\n---\nMore")


def test_what_is_cut_is_named_and_every_skill_is_listed(project):
    write(project / "AGENTS.md", "before \0 after " + "x" * MAX_DOCUMENT_BYTES)
    for number in range(200):
        write(project / f".claude/skills/s{number}/SKILL.md", f"---\ndescription: {'word ' * 100}\n---\nSteps")
    text = (guidance := guide(project)).system_text()
    assert "before  after" in text and all(f"- s{number}: word" in text for number in range(200))
    long, many = guidance.problems()
    assert "AGENTS.md is over" in long and "200 skills" in many


@pytest.mark.parametrize(
    ("line", "value"),
    [("name: deploy # short", "deploy"), ('name: "a # b" # c', "a # b"), ("description: Fix #12: a", "Fix #12: a")],
)
def test_a_comment_in_a_header_is_no_part_of_the_value(line, value):
    assert split_front_matter(f"---\n{line}\n---\n")[0].text(line.partition(":")[0]) == value
