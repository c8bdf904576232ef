"""A skill that publishes a tool, and hooks that keep it from a destructive statement."""

import sqlite3

from requisite_hub import Agent, Hooks, Skill
from requisite_hub.agents.guards import BlockDestructive
from requisite_hub.testing import ScriptedModel, call


class Orders(Skill):
    """Run SQL on the orders."""

    def __init__(self):
        self.database = sqlite3.connect(":memory:", check_same_thread=False)
        self.database.execute("CREATE TABLE orders AS SELECT 'tea' AS item")

    def run(self, sql: str) -> list[tuple]:
        return self.database.execute(sql).fetchall()


model = ScriptedModel(call("orders", sql="DROP TABLE orders"), call("orders", sql="SELECT * FROM orders"), "{result}")
hooks = [Hooks(before_tool=lambda use: print("wants:", use.arguments["sql"])), BlockDestructive()]
for step in Agent("clerk", model=model, tools=[Orders()], hooks=hooks).steps("Tidy up."):
    for result in step.results:
        print("  gets:", result.content)
