"""Every operation has one function in the worker, which mypy checks against it."""

import ast
from pathlib import Path

import msgspec

from farhand.daemon.server.dispatch import _HANDLERS
from farhand.protocol import methods, requests
from farhand.worker import tools
from farhand.worker.contract import copy_operations, messages, operations, sync_operations

OWN = operations, copy_operations, sync_operations
TABLES = {module.__name__.rpartition(".")[2]: module for module in (methods, *OWN)}


def implemented():
    """Each tool's module and name, with the operation that its decorator names."""
    for path in Path(tools.__file__).parent.glob("*.py"):
        for node in ast.parse(path.read_text()).body:
            for decorator in getattr(node, "decorator_list", ()):
                if isinstance(decorator, ast.Call) and ast.unparse(decorator.func) == "implements":
                    table, row = ast.unparse(decorator.args[0].body).split(".")
                    yield path.stem, node.name, getattr(TABLES[table], row)


def test_each_tool_is_where_the_worker_looks_for_its_operation():
    for module, name, operation in implemented():
        assert (module, name) == (operation.name.partition("_")[0], operation.name)


def test_no_operation_lacks_a_tool():
    own = [row for each in OWN for row in vars(each).values() if isinstance(row, methods.Operation)]
    forwarded = [
        method
        for method in methods.METHODS.values()
        if issubclass(method.request, requests.OnHost) and method not in _HANDLERS
    ]
    assert own and forwarded
    assert set(own + forwarded) <= {operation for *_, operation in implemented()}


def test_no_field_is_hidden_by_a_method_of_the_map_that_carries_it():
    shapes = [
        shape
        for module in (messages, requests, *OWN)
        for shape in vars(module).values()
        if isinstance(shape, type) and issubclass(shape, msgspec.Struct)
    ]
    assert {name for shape in shapes for name in shape.__struct_fields__} & set(dir(dict)) == set()
