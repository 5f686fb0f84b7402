"""Numba compiler pipelines that optimize each kernel once, together with the inline kernels that it calls.

By default, Numba optimizes each function and generates its machine code, and then repeats both in each of its
callers. These classes override private methods, so pyproject.toml sets an upper bound on Numba's version.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar

import llvmlite.binding as llvm
from numba import _dynfunc, types
from numba.core import codegen, compiler, compiler_machinery, ir, lowering, registry, typed_passes

OPTIMIZATION_LEVEL = 2  # the kernels are no faster at level 3
WRAPPER_PREFIX = "_ZN7cpython"  # of the mangled name of a function that unboxes a kernel's arguments


class _KernelLibrary(codegen.JITCodeLibrary):
    """The LLVM module of a kernel that Python calls."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())
        for function in module.functions:
            if function.name.startswith(WRAPPER_PREFIX):  # long, and only calls into CPython
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # LLVM removes the unused arguments only of internal functions.
            if function.linkage == llvm.Linkage.linkonce_odr and function.name.startswith("_ZN"):
                function.linkage = llvm.Linkage.internal
        passes, builder = self._codegen._module_pass_manager(opt=OPTIMIZATION_LEVEL)
        passes.run(self._final_module, builder)


class _InlineKernelLibrary(_KernelLibrary):
    """An LLVM module that is only linked into others, and has no machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Lower(lowering.Lower):
    def init(self) -> None:
        """Give no stack slot to arguments and other variables that only the entry block assigns.

        LLVM would split each load and store of a nested tuple into hundreds of instructions.
        """
        super().init()
        if self.context.enable_nrt:  # reference counting relies on clearing the slots
            return
        names = {
            label: [assignment.target.name for assignment in block.find_insts(ir.Assign)]
            for label, block in self.blocks.items()
        }
        counts = Counter(name for block_names in names.values() for name in block_names)
        self._singly_assigned_vars |= {name for name in names[self.firstblk] if counts[name] == 1}


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(typed_passes.NativeLowering):
    _name = "kernel_lowering"
    lowering_class = _Lower


class KernelDispatcher(registry.CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Share one signature between Python's calls and a kernel's calls with constant arguments."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class KernelCompiler(compiler.Compiler):
    """The `pipeline_class` of a kernel that Python calls."""

    library_class = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_LoweringPass if compiler_pass is typed_passes.NativeLowering else compiler_pass, description)
            for compiler_pass, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class InlineKernelCompiler(KernelCompiler):
    """The `pipeline_class` of a function that only kernels call."""

    library_class = _InlineKernelLibrary
    # Keyed by function and argument types. Numba would compile it again for each caller's options.
    _results: ClassVar[dict[tuple[Any, Any], Any]] = {}

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        key = (function, self.state.args)
        if key not in self._results:
            self._results[key] = self._compile_to_llvm(function)
        return self._results[key]._replace(metadata={})  # each dispatcher adds its own timers

    def _compile_to_llvm(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # A dispatcher identifies each signature by a built-in function. This one is never called.
        module = result.fndesc.lookup_module()
        entry_point = _dynfunc.make_function(module, function.__name__, "", 0, result.environment, ())
        self.state.targetctx.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)
