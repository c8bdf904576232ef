"""A prompt template, used from Python and published by a hub as an MCP prompt."""

from datetime import date

from requisite_hub import ChatPromptTemplate, Hub

review = ChatPromptTemplate(
    [("system", "Today is {today}. Be {tone}."), ("user", "Review this: {code}")],
    name="review",
    description="Reviews code.",
).partial(today=date.today, tone="kind")

for message in review.format_messages(code="x = {}"):
    print(f"{message.role}: {message.content}")

with Hub() as hub:
    hub.add(review)  # After hub.serve(), hosts list it among their prompts.
