"""Batches, through the command line, with real agents on this machine."""

import json
import os
import signal
import subprocess
import venv

import psutil
import pytest

from tests.jobs.batches import Batch, bash, obey
from tests.jobs.repositories import commit, git, write
from tests.support.model import Model, Reply, text
from tests.support.terminal import alive, until
from tui_agent.errors import UserError
from tui_agent.jobs.batch import report
from tui_agent.jobs.batch.items import read_items
from tui_agent.jobs.batch.results import Results
from tui_agent.jobs.batch.spending import Ledger

pytestmark = pytest.mark.slow


@pytest.fixture
def batch(project, tmp_path):
    git(project, "init", "-q")
    commit(project, {"cart.py": "one\n"})
    with Model(*[obey] * 100) as model:
        yield Batch(project, tmp_path, model)
    assert not model.violations


def test_each_attempt_leaves_its_files_and_a_second_run_does_nothing(batch, project):
    write(project, {"uncommitted": "here\n"})
    batch.write(
        {
            "id": "good",
            "prompt": bash("cat uncommitted deps >> cart.py"),
            "setup": "echo dep > deps",
            "check": "grep dep cart.py; env",
        },
        {"prompt": bash("true"), "check": "echo NOPE; exit 3"},
        {"id": 7, "prompt": "never sent", "setup": "exit 5"},
    )
    done = batch.run("--attempts", "2", status=1)
    rows = {
        (each["id"], each["attempt"]): (each["status"], each["exit_code"], each["passed"], each["turns"])
        for each in batch.results()
    }
    outcomes = {"good": ("passed", 0, True, 2), "2": ("failed", 0, False, 2), "7": ("broken", 5, None, 0)}
    assert rows == {(name, number): outcome for name, outcome in outcomes.items() for number in (1, 2)}
    assert "pass@1 50.0%" in done.stdout and " left" in done.stderr
    assert (batch.out / "2/1/check.log").read_text() == "NOPE\n" and batch.traces() == []
    assert json.loads((batch.out / "good/2/trajectory.jsonl").read_text().splitlines()[-1])["type"] == "result"
    git(project, "apply", batch.out / "good/1/changes.diff")
    assert (project / "cart.py").read_text() == "one\nhere\ndep\n" and not (project / "deps").exists()

    asked = len(batch.model.requests)
    batch.run("--attempts", "2", status=1)
    assert len(batch.model.requests) == asked and len(batch.results()) == 6
    batch.write({"id": "good", "prompt": "another"})
    assert "another prompt" in batch.run(status=2).stderr
    batch.write({"id": 7, "prompt": bash("true")})
    batch.run("--retry-broken")
    assert [each["status"] for each in batch.results() if each["id"] == "7"] == ["broken", "passed"]
    assert "has results of" in batch.run("--model", "another", status=2).stderr
    assert "has results of" in batch.run("--model", "another", "--attempts", "3", status=2).stderr


def test_a_redo_replaces_a_result_and_keeps_its_cost(batch):
    batch.write({"prompt": bash("true"), "check": "grpe"})
    assert "The check exited with 127" in batch.run(status=1).stdout
    (first,) = batch.results()
    batch.write({"prompt": bash("true"), "check": "true"})
    assert "Its patch is empty" in batch.run("--redo", "1").stdout
    assert [each["cost_usd"] for each in batch.results()] == [pytest.approx(2 * first["cost_usd"])]


def test_a_redo_leaves_no_attempt_at_the_old_line(batch):
    batch.write({"prompt": bash("true")})
    batch.run("--attempts", "2")
    batch.write({"prompt": bash("touch new")})
    batch.run("--redo", "1", "--parallel", "1", "--total-budget-usd", "0.015")
    assert "another prompt" in batch.run(status=2).stderr
    batch.run("--redo", "1")
    assert [each["files"] for each in batch.results()] == [1, 1]


def test_an_outage_is_not_the_agents_failure_and_the_next_run_makes_up_for_it(batch):
    batch.model.script[:0] = [Reply(status=529, error=("overloaded_error", "Busy"), headers={"retry-after": "60"})]
    batch.write({"prompt": bash("true")})
    batch.run("--time-budget", "5", status=1)
    assert [each["status"] for each in batch.results()] == ["broken"]
    batch.model.script[:] = [obey] * 2
    batch.run()


def test_ignored_files_have_a_patch_of_their_own(batch, project):
    commit(project, {".gitignore": "*.log\n"})
    write(project, {"a.log": "mine\n"})
    batch.write({"prompt": bash("echo theirs > a.log; ln -sf a.log cart.py; echo new > z")})
    batch.run()
    git(project, "apply", batch.out / "1/1/changes.diff")
    assert (project / "cart.py").is_symlink() and (project / "z").exists()
    assert "+theirs" in (batch.out / "1/1/ignored.diff").read_text()
    assert json.loads((batch.out / "1/1/trajectory.json").read_text())["steps"][-1]["message"] == "All done."


def test_a_check_runs_the_copys_code_with_an_editable_install_active(batch, project):
    commit(project, {".gitignore": ".venv\n", "src/shop.py": "fixed = False\n"})
    venv.create(project / ".venv", symlinks=True)
    (next(project.glob(".venv/lib/*/site-packages")) / "shop.pth").write_text(f"{project}/src\n")
    batch.options["env"] |= {
        "PATH": f"{project}/.venv/bin:{os.environ['PATH']}",
        "OPENAI_API_KEY": "the-projects-own-key",
    }
    check = "python3 -c 'import shop; assert shop.fixed' && printenv OPENAI_API_KEY"
    batch.write({"prompt": bash("echo 'fixed = True' > src/shop.py"), "check": check})
    batch.run()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_batch_leaves_no_process_and_goes_on(batch, tmp_path, number):
    gate, pids = tmp_path / "gate", tmp_path / "pids"
    slow = f"[ -e {gate} ] || {{ setsid sleep 100 & echo $! $$ > {pids}; sleep 100; }}"
    batch.write({"prompt": bash("true")}, {"prompt": bash(slow)})
    driver = batch.start("--parallel", "1")
    until(lambda: pids.exists() and pids.read_text().strip(), "the slow command")
    assert "Another batch" in batch.run(status=2).stderr
    driver.send_signal(number)
    _, said = driver.communicate(timeout=30)
    assert driver.returncode == (130 if number == signal.SIGINT else -9)
    until(lambda: not any(alive(int(pid)) for pid in pids.read_text().split()), "its processes to end")
    until(lambda: Ledger(batch.out).dollars, "its cost to be kept")
    gate.touch()
    batch.run()
    assert [each["id"] for each in batch.results()] == ["1", "2"]
    until(lambda: batch.traces() == [], "the copies to go")
    whole, interrupted = (each["cost_usd"] for each in batch.results())
    assert interrupted == pytest.approx(1.5 * whole)
    assert number == signal.SIGKILL or f"have cost ${whole / 2:.4f} more" in said
    assert "have cost" not in batch.run().stderr


def test_an_agent_that_keeps_dying_spends_the_budget(batch, tmp_path):
    noted = tmp_path / "supervisor"
    batch.write({"prompt": bash(f"echo $PPID > {noted}; sleep 100")}, {"prompt": bash("true")})

    def kill_agent():
        until(lambda: noted.exists() and noted.read_text().strip(), "the command")
        _forker, agent, *_ = psutil.Process(int(noted.read_text())).parents()
        noted.unlink()
        assert "attempt" in agent.cmdline()
        agent.kill()

    driver = batch.start("--parallel", "1", "--total-budget-usd", "0.001")
    kill_agent()
    assert "budget" in driver.communicate(timeout=30)[1] and batch.results() == []
    driver = batch.start("--parallel", "1")
    for _ in range(3):
        kill_agent()
    driver.communicate(timeout=30)
    killed, whole = batch.results()
    assert killed["error"] == "It died 3 times: The agent was killed."
    assert killed["cost_usd"] == pytest.approx(2 * whole["cost_usd"])


def test_a_budget_does_not_go_on_past_an_unknown_cost(batch):
    batch.model.script[:0] = [Reply([text("Done.")], usage={"input_tokens": -5, "output_tokens": -5})]
    batch.write(*[{"prompt": bash("true")}] * 2)
    assert "cannot hold" in batch.run("--parallel", "1", "--total-budget-usd", "5", status=1).stderr
    assert [each["cost_usd"] for each in batch.results()] == [None]


def test_an_attempt_that_dies_is_run_again_and_counted_once(batch, tmp_path):
    once = f"mkdir {tmp_path}/once && kill -9 $PPID || true"
    batch.write({"prompt": bash("true"), "setup": once})
    batch.run()
    assert (tmp_path / "once").exists() and len(batch.results()) == 1


def test_the_budget_stops_new_attempts(batch):
    batch.write(*[{"prompt": bash("true")}] * 3)
    done = batch.run("--parallel", "1", "--total-budget-usd", "0.001", status=1)
    assert len(batch.results()) == 1 and "budget" in done.stderr and "Not run yet: 2" in done.stderr
    assert "price" in batch.run("--model", "unheard-of", "--total-budget-usd", "5", status=2).stderr


def test_a_rate_limit_slows_it_down(batch):
    batch.model.script[:0] = [Reply(status=429, error=("rate_limit_error", "Slow down"), headers={"retry-after": "0"})]
    batch.write({"prompt": bash("true")})
    assert "slowed" in batch.run("--parallel", "2").stderr and batch.results()[0]["retries"] == 1


def test_a_check_is_confined_if_the_agent_was(batch, home):
    batch.write({"prompt": bash("true"), "check": f"touch inside; touch {home}/outside; test -e inside"})
    batch.run("--sandbox")
    assert not (home / "outside").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(project, encoding):
    (path := project / "jobs").write_bytes(
        '\r\n{"prompt": "é\u2028"}\r\n \r\n{"prompt": "b", "id": null}'.encode(encoding)
    )
    assert [(item.id, item.prompt) for item in read_items(path, project)] == [("2", "é\u2028"), ("4", "b")]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("{'prompt': 1}", "not JSON"),
        ("[]", "an object"),
        ('{"prompt": " "}', "what to do"),
        ('{"prompt": "a", "chek": "b"}', "'chek' is no key"),
        ('{"prompt": "a", "id": "../up"}', "cannot name its folder"),
        ('{"prompt": "a", "id": 1}', "that of line 1"),
        ('{"prompt": "a", "project": "gone"}', "no folder"),
        ('{"prompt": "a", "check": ["b"]}', "must be text"),
    ],
)
def test_a_bad_line_is_named(project, line, problem):
    (path := project / "jobs").write_text(f'{{"prompt": "fine"}}\n\n{line}\n')
    with pytest.raises(UserError, match=f"line 3: .*{problem}"):
        read_items(path, project)


def test_results_of_version_1_open_and_a_torn_line_is_dropped(tmp_path, request):
    sample = (request.path.parents[1] / "samples/jobs/results-v1.jsonl").read_bytes()
    (tmp_path / "results.jsonl").write_bytes(sample + sample[:40])
    assert Results(tmp_path).done["cart", 1].passed and (tmp_path / "results.jsonl").read_bytes() == sample


def test_spending_of_version_1_opens_and_counts_once(tmp_path, request):
    samples = request.path.parents[1] / "samples/jobs"
    (tmp_path / "results.jsonl").write_bytes((samples / "results-v1.jsonl").read_bytes())
    (tmp_path / ".spent.jsonl").write_bytes((samples / "spent-v1.jsonl").read_bytes() + b'\n{"id": "ca')
    Ledger(tmp_path).record("till", 1, 2.0)
    assert Results(tmp_path).spent() == 2.75


def test_pass_at_k():
    assert [round(report.pass_at(k, 5, 2), 2) for k in (1, 2, 4)] == [0.4, 0.7, 1.0]


def test_a_session_is_exported_as_a_trajectory(batch):
    agent = subprocess.run(
        batch.command("-p", "--output-format", "json", "--", bash("echo hi")),
        **batch.options,
        input=b"",
        capture_output=True,
    )
    session = json.loads(agent.stdout)["session_id"]
    atif = json.loads(
        subprocess.check_output(batch.command("sessions", "export", session, "--format", "atif"), **batch.options)
    )
    assert [step["source"] for step in atif["steps"]] == ["system", "user", "agent", "agent"]
    assert "hi" in atif["steps"][2]["observation"]["results"][0]["content"]
    assert atif["final_metrics"]["total_prompt_tokens"] == 2000
