"""Index a folder, and let an agent cite it. With the extra `embeddings`, pass embedder="auto" to search by meaning."""

import tempfile
from pathlib import Path

from requisite_hub import Agent, Retriever
from requisite_hub.knowledge import MemoryStore
from requisite_hub.testing import ScriptedModel, call

retriever = Retriever(embedder=None, store=MemoryStore())
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "handbook.md").write_text("# Leave\n\nParents get 20 weeks.\n\n# Hours\n\nWe open at nine.\n")
    print(retriever.index(folder))

model = ScriptedModel(call("knowledge_base", query="parental leave"), "The handbook says:\n{result}")
print(Agent("helper", model=model, tools=[retriever.as_tool()]).run("How long is parental leave?").content)
