"""No files import each other in a circle, not even for types. `lint-imports` holds the order of the folders."""

import graphlib

import grimp

ALLOWED = {
    # A tool is called with a context, and a context's scope holds tools.
    ("requisite_hub.core.tools", "requisite_hub.core.context"),
}


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("requisite_hub", "requisite_hub_servers", cache_dir=None)
    imports = {
        module: {other for other in graph.find_modules_directly_imported_by(module) if (module, other) not in ALLOWED}
        for module in graph.modules
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())  # Its error names the circle.
    assert order.index("requisite_hub.errors") < order.index("requisite_hub.hub.hub")
