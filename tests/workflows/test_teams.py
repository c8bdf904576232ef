import asyncio
import subprocess
import threading

import pytest

from requisite_hub import Agent, Fork, Hub, LimitError, ModelError, Team, Workflow, Worktree, tool
from requisite_hub.testing import ScriptedModel, call
from requisite_hub.workflows.errors import WorkflowError


def test_forks_share_the_prefix_and_cannot_write(on):
    written = []

    def turn(request):
        last = request.messages[-1]
        return call("write") if last.content == "Try writing" else f"re: {last.content}"

    model = ScriptedModel(turn, turn)
    agent = Agent("a", model=model, instructions="Be brief.", tools=[tool(lambda: written.append(1), name="write")])
    result = on(Fork(agent, ["Why?", "Try writing"])).run("Context")
    assert result.content.startswith("[Why?]\nre: Why?\n\n[Try writing]\nre: ") and not written
    study, *forks = model.requests
    assert [m.content for m in forks[0].messages[:3]] == ["Be brief.", "Context", "re: Context"]
    assert all(fork.messages[:3] == forks[0].messages[:3] and fork.tools == study.tools for fork in forks)


def test_a_past_conversation_is_forked_and_concluded(on, hub):
    model = ScriptedModel("re: {result}")
    agent = hub.add(Agent("a", model=model))
    result = on(Fork(agent, ["One"], conclude="So?")).run({"messages": agent.run("Context").messages})
    assert result.content.endswith("[One]\nre: One\n\nSo?")
    assert [len(request.messages) for request in model.requests] == [1, 3, 3]


def team(**options):
    def send(to, text):
        return call("send_message", to=to, text=text)

    lead = ScriptedModel(
        [send("ada", "dig"), send("nobody", "hi"), send("bad", "hi")], "sent", "waiting", "Got {result}", once=True
    )
    models = {
        "lead": lead,
        "ada": ScriptedModel(send("bob", "check 42"), "passed on"),
        "bob": ScriptedModel("42 holds"),
        "bad": ScriptedModel(ModelError("down")),
    }
    built = Team("t", **options)
    for name, model in models.items():
        built.add(Agent(name, model=model))
    return built, models


@pytest.mark.parametrize("durable", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_teammates_write_to_each_other_until_the_mail_stops(on, durable):
    built, models = team(durable=durable)
    result = on(built).run("Find it")
    assert result.content == "Got [bob]\n42 holds"
    assert [tuple(letter.values()) for letter in result.output["mail"]] == [
        ("lead", "ada", "dig"),
        ("lead", "bad", "hi"),
        ("ada", "bob", "check 42"),
        ("bad", "lead", "Failed: down"),
        ("bob", "lead", "42 holds"),
    ]
    assert "Find it" in models["lead"].requests[-1].messages[0].content
    assert "Find it" not in models["bob"].requests[0].messages[0].content


def test_a_teams_rounds_are_bounded(on):
    with pytest.raises(LimitError, match="after 2 rounds"):
        on(team(max_rounds=2)[0]).run("Find it")


@pytest.fixture
def git(tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *words]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.strip()

    (tmp_path / "note.txt").write_text("old")
    for words in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(*words)
    return git


def editor(name, *then, path="note.txt"):
    turns = call("filesystem_write", path=path, text=name), *(then or ["{result}"])
    return Agent(name, model=ScriptedModel(*turns), requires=["filesystem"])


def branches(git):
    return git("branch", "--list", "requisite-hub/*", "--format=%(refname:short)").split()


def test_agents_in_worktrees_leave_branches_and_never_touch_the_checkout(on, git, tmp_path):
    (tmp_path / "note.txt").write_text("unsaved")
    flow = Workflow("w").parallel().add(Worktree(editor("a"), tmp_path)).add(Worktree(editor("b"), tmp_path))
    answer = on(flow).run("Edit the note").content
    assert [git("show", f"{branch}:note.txt") for branch in branches(git) if branch in answer] == ["a", "b"]
    assert (tmp_path / "note.txt").read_text() == "unsaved"
    assert len(git("worktree", "list").splitlines()) == 1


def test_a_path_into_the_checkout_is_refused_and_leaves_no_branch(hub, git, tmp_path):
    result = hub.add(Worktree(editor("a", path=str(tmp_path / "note.txt")), tmp_path)).run("Edit")
    assert "outside the folder" in result.content
    assert (result.output["branch"], branches(git), (tmp_path / "note.txt").read_text()) == (None, [], "old")


def test_the_work_of_an_agent_that_fails_is_kept(hub, git, tmp_path):
    with pytest.raises(WorkflowError, match="changes so far are on the branch"):
        hub.add(Worktree(editor("a", ModelError("down")), tmp_path)).run("Edit")
    assert git("show", f"{branches(git)[0]}:note.txt") == "a"


def test_git_shows_the_agent_its_own_changes(hub, git, tmp_path):
    result = hub.add(Worktree(editor("a", call("git_diff"), "{result}"), tmp_path)).run("Edit")
    assert "+a" in result.content and result.output["files"] == ["note.txt"]


@pytest.mark.slow
def test_a_worktree_is_replayed_without_a_second_branch(make_hub, git, tmp_path):
    from requisite_hub.workflows.steps import Ask

    def start():
        hub = make_hub()
        hub.add(Workflow("w", durable=True).add(Worktree(editor("a"), tmp_path)).add(Ask("Merge?")))
        return hub

    with start() as hub:
        run = hub.workflows["w"].run("Edit").run_id
    with start() as hub:
        hub.runs.approve(run, {"answer": "yes"})
        assert hub.runs.result(run, 60).content == "yes"
    assert len(branches(git)) == len(git("worktree", "list").splitlines()) == 1


def test_stopping_keeps_the_work_and_removes_the_worktree(hub, git, tmp_path):
    thinking = threading.Event()

    async def forever(request):
        thinking.set()
        await asyncio.Event().wait()

    job = hub.add(Worktree(editor("a", forever), tmp_path)).start("Edit")
    assert thinking.wait(30)
    job.stop()
    assert job.result().status == "stopped"
    assert git("show", f"{branches(git)[0]}:note.txt") == "a"
    assert len(git("worktree", "list").splitlines()) == 1


def test_a_shell_works_in_the_worktree(git, tmp_path):
    model = ScriptedModel(call("shell", command="echo made > new.txt"), "{result}")
    with Hub(approve=lambda approval: True) as hub:
        result = hub.add(Worktree(Agent("a", model=model, requires=["shell"]), tmp_path)).run("Make it")
    assert result.output["files"] == ["new.txt"], result.content
    assert not (tmp_path / "new.txt").exists()


def test_a_folder_that_is_no_repository_is_named(hub, tmp_path):
    with pytest.raises(WorkflowError, match="git failed in"):
        hub.add(Worktree(editor("a"), tmp_path)).run("Edit")
