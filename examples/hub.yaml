# yaml-language-server: $schema=../docs/hub.schema.json
#
# A hub that needs no key, network or Node. Try:
#   requisite-hub tools --config examples/hub.yaml
#   requisite-hub call weather city=Oslo --config examples/hub.yaml
#   requisite-hub explain weather --config examples/hub.yaml
#   requisite-hub run trip Oslo --config examples/hub.yaml

modules: [./travel.py]  # Adds the two weather sources, and two agents on a scripted model.

mcpServers:
  calculator: {builtin: calculator}
  files: {builtin: filesystem, root: .}  # Read-only, and confined to this folder.

capabilities:
  weather:
    description: The weather in a city.
    input: {city: string}
    sources:
      - {tool: station, priority: 10}  # Preferred, but offline until STATION_ONLINE is set.
      - {tool: almanac, args: {place: "{city}"}, result: summary}

workflows:
  trip:
    description: Writes a packing note for a city.
    strategy: sequential
    agents: [packer, writer]
