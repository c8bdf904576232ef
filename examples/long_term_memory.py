"""Memory that outlasts the hub, kept apart for each caller."""

from requisite_hub import Hub

with Hub() as hub:
    hub.as_caller("ada").requires("memory").call("memory_remember", topic="Drinks", text="Prefers green tea.")

with Hub() as hub:
    for caller in ("ada", "bo"):
        print(caller, hub.as_caller(caller).requires("memory").call("memory_index").text)
