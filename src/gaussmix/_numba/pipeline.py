"""Numba's compiler, less the work that this package has no use for, which is half of it.

Numba optimises each function and makes machine code of it, and then does both again inside every
caller. Here a function that only compiled code calls is left as it is, for its outermost caller.
"""

import copy
import functools
import sys
from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags

from gaussmix._numba import before_compiling

# They serve `with`, closures, `raise`, `inline=` and `literally`, which no kernel uses.
_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)
_DEFAULT_FLAGS = Flags().values()
_OF_WRAPPERS = dict.fromkeys(["no_cpython_wrapper", "no_cfunc_wrapper", "release_gil"])


class _Flags(Flags):
    """Numba compares them at every call that it types, to reuse what it has compiled for it."""

    def values(self) -> dict[str, Any]:
        return _DEFAULT_FLAGS | self._values | _OF_WRAPPERS


class _Whole(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module include these."""
        module.data_layout = self._codegen._data_layout


class _Part(_Whole):
    @functools.cached_property
    def codegen(self) -> Any:
        """There is no machine code to point at the function's Python environment."""
        codegen = copy.copy(self._codegen)
        codegen.set_env = lambda name, environment: None
        return codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _OptimisedPart(_Part):
    _optimize_final_module = _Whole._optimize_final_module


class Inner(CompilerBase):
    """For a function that only compiled code calls."""

    library: Any = _Part

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags = _Flags(self.state.flags)

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes[:] = [step for step in pipeline.passes if step[0] not in _UNUSED_PASSES]
        return [pipeline]


class Hot(Inner):
    """For an innermost loop, which runs a tenth faster if it is optimised before it is inlined."""

    library = _OptimisedPart


class Outer(Inner):
    """For one that becomes machine code. It runs only if that is not in the cache."""

    library = _Whole

    def define_pipelines(self) -> Any:
        explain_the_pause()
        return super().define_pipelines()


@functools.cache
def explain_the_pause() -> None:
    print("gaussmix: compiling for this processor (some seconds, then cached)", file=sys.stderr)
    for hook in before_compiling:
        hook()
