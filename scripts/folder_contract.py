"""An import contract: no folders import each other in a circle, be they siblings or one inside the other."""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class AcyclicFolders(Contract):
    """import-linter's own `acyclic_siblings` lets a folder and its subfolder import each other."""

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        def folder_of(module: str) -> str:
            return module if graph.find_children(module) else module.rpartition(".")[0]

        imports: dict[str, dict[str, str]] = {}
        for module in sorted(graph.modules):
            for imported in sorted(graph.find_modules_directly_imported_by(module)):
                if folder_of(imported) != folder_of(module):
                    imports.setdefault(folder_of(module), {})[folder_of(imported)] = f"{module} -> {imported}"
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            circle = [imports[importer][imported] for imported, importer in pairwise(error.args[1])]
            return ContractCheck(kept=False, metadata={"circle": circle})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check: ContractCheck) -> None:
        for line in check.metadata["circle"]:
            output.print_error(line)
