import itertools

import pytest
from mcp import Client, MCPError, StdioServerParameters

from requisite_hub import ChatPromptTemplate, ConfigError, Message, PromptTemplate
from requisite_hub.models.templates import PromptRegistry
from tests.support.hubs import HUB, write_config


def test_values_stay_text_and_other_braces_are_left_alone():
    template = PromptTemplate('{a} {{a}} {b} {"x": {"y": 1}} {a.__class__} {self}')
    assert template.variables == ("a", "b", "self")
    assert template.format(a="{b}", b=r"\1", self=2) == r'{b} {a} \1 {"x": {"y": 1}} {a.__class__} 2'


def test_partials_are_defaults_and_leave_the_original_alone():
    template = ChatPromptTemplate([("system", "Turn {n}."), {"role": "user", "content": "{text} {n}"}])
    counted = template.partial(n=itertools.count(1).__next__)
    assert counted.format_messages(text="Hi") == [Message.system("Turn 1."), Message.user("Hi 1")]
    assert counted.format_messages(text="Hi", n=9)[1].content == "Hi 9"
    with pytest.raises(ConfigError, match="needs a value for: n"):
        template.format_messages(text="Hi")
    with pytest.raises(ConfigError, match="Did you mean 'text'"):
        counted.format_messages(txet="Hi")


def test_a_registry_finds_by_name():
    registry = PromptRegistry(PromptTemplate("Hi {who}", name="greet"))
    assert (registry["greet"].format(who="Ada"), registry.get("nope")) == ("Hi Ada", None)
    with pytest.raises(ConfigError, match="Did you mean 'greet'"):
        registry["gret"]
    with pytest.raises(ConfigError, match="name="):
        registry.add(PromptTemplate("Nameless"))


def test_a_wrong_prompt_in_the_config_has_its_line(make_hub):
    with pytest.raises(ConfigError, match=r"hub.json:3: prompts.greet: .*no variable 'whom'"):
        make_hub(prompts={"greet": {"template": "Hi {who}", "defaults": {"whom": "you"}}})


@pytest.mark.anyio
async def test_templates_are_published_as_mcp_prompts(tmp_path):
    (tmp_path / "more.py").write_text(
        "from requisite_hub import PromptTemplate\n"
        "def setup(hub):\n    hub.add(PromptTemplate('Sum up {text}', name='sum'))\n"
    )
    messages = [{"role": "system", "content": "Be {tone}."}, {"role": "user", "content": "{code}"}]
    prompts = {"greet": "Hi {who}", "review": {"messages": messages, "defaults": {"tone": "kind"}}}
    config = write_config(tmp_path, prompts=prompts, modules=["more.py"])
    parameters = StdioServerParameters(
        command=HUB[0], args=[*HUB[1:], "serve", "--config", str(config)], env={"REQUISITE_HUB_HOME": str(tmp_path)}
    )
    async with Client(parameters) as client:
        listed = {prompt.name: prompt for prompt in (await client.list_prompts()).prompts}
        assert list(listed) == ["greet", "review", "sum"]
        assert [(each.name, each.required) for each in listed["review"].arguments] == [("tone", False), ("code", True)]
        made = await client.get_prompt("review", {"code": "x = {tone}", "tone": ""})
        assert [message.content.text for message in made.messages] == ["Be kind.", "x = {tone}"]
        with pytest.raises(MCPError, match="needs a value for: text"):
            await client.get_prompt("sum", {})
