"""What import-linter's contracts cannot say: that the files within one folder have an order too."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checking, count. A `CycleError` names the files of a circle."""
    graph = grimp.build_graph("director", "models", "planners", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    order = list(TopologicalSorter(imports).static_order())

    assert order.index("planners.errors") < order.index("models.store") < order.index("director.api")
