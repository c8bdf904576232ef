"""A graph that lowers an offer until a person accepts it."""

from requisite_hub import END, START, Ask, Graph

graph = Graph("haggle")
graph.add_node("lower", lambda state: {"price": state["price"] - 10})
graph.add_node("offer", Ask("Will you pay {price}?", {"accepted": "boolean"}), output="reply")
graph.add_edge(START, "lower").add_edge("lower", "offer")
graph.add_conditional_edges("offer", lambda state: state["reply"]["accepted"], {True: END, False: "lower"})

result = graph.run({"price": 100})
for accepted in (False, False, True):
    print(result.question, accepted)
    result = result.resume(accepted)
print("Sold for", result.output["price"])
