"""What a tool's author uses: functions as tools, their context, other frameworks' tools, and confinement."""
